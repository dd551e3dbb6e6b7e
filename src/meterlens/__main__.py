from meterlens.cli.app import main

main()
