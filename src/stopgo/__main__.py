from stopgo.cli import main

raise SystemExit(main())
