"""PyTorch's `torchrun`, without the tracebacks that it prints when it is interrupted."""

import logging
import sys

from torch.distributed.elastic.multiprocessing import SignalException
from torch.distributed.run import main

if __name__ == "__main__":
    logging.getLogger("torch.distributed.elastic").setLevel(logging.ERROR)
    try:
        main()
    except SignalException:
        sys.exit(1)
