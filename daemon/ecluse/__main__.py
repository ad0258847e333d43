from ecluse.cli.main import main

main(prog_name="ecluse")
