# No global index shows any write until `chaosdyn release`.
lag:
  - delay: hold
