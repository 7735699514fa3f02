"""The trial without its build, which .ci/build runs. The rehearsal's tasks run the agent that the tests have built."""

import sys
from pathlib import Path

from headroom_trial import main


def leave_out_the_build() -> None:
    main.STEPS.remove(main.Trial.build)
    main.TOOLS = ["sam"]
    # No task fetches what the trial uploads, so any file will do.
    main.AGENT = Path(__file__)


if __name__ == "__main__":
    leave_out_the_build()
    sys.exit(main.main())
