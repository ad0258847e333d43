from ecluse.cli.start import main

main()
