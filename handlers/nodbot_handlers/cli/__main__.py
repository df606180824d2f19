from nodbot_handlers.cli import main

main()
