from beanpole.cli.main import main

raise SystemExit(main())
