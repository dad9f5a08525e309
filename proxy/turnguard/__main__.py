from turnguard.cli import main

main()
