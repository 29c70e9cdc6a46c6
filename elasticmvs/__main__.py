from elasticmvs.cli.main import main

raise SystemExit(main())
