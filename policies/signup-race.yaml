# For two seconds after a sign-up or an email change, the index on email doesn't know of it.
lag:
  - table: Members
    index: EmailIndex
    delay: 2s
expect:
  unique:
    - {table: Members, index: EmailIndex}
