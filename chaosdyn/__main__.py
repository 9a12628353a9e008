from chaosdyn.cli import main

main(prog_name="chaosdyn")
