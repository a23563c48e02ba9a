from ddp.cli.main import main

main()
