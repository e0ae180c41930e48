from quickroll.cli.main import main

main()
