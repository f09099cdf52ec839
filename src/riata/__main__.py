"""`python -m riata`."""

from riata.cli import main

raise SystemExit(main())
