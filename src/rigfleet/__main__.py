from rigfleet.cli import main

main()
