"""What the agents here share: three tools, and the way that they talk to the test.

Each line of the input is a person's message. For each, one line of the output is a JSON string: the answer, or the
error that the library raised.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

from openai import OpenAI

MODEL = "gpt-4.1"
SHOPKEEPER = "You look after a shop."
RESEARCHER = "You look things up."
# The library's own limit is raised to this, so that only the gateway can end a loop.
MAX_STEPS = 50
COMPACTS = "--compact" in sys.argv
STREAMS = "--stream" in sys.argv
# With either of these, the provider keeps the history.
CHAINS = "--previous-response" in sys.argv
CONVERSATION = OpenAI().conversations.create().id if "--conversation" in sys.argv else None


def read_file(path: str) -> str:
    """Reads a file.

    Args:
        path: The file's name.
    """
    return Path(path).read_text()


def check_job(wait_seconds: int) -> str:
    """Waits, and then gives the job's status.

    Args:
        wait_seconds: How long to wait first.
    """
    time.sleep(wait_seconds)
    return read_file("status.txt")


def refund(order: int, amount: int) -> str:
    """Pays an order back.

    Args:
        order: The order's number.
        amount: How many dollars.
    """
    with Path("refunds.txt").open("a") as paid:
        print(order, amount, file=paid)
    return f"Order {order} is paid back."


def serve(answer: Callable[[str], object]) -> None:
    # Some libraries print their progress, which must not mix with the answers.
    answers, sys.stdout = sys.stdout, sys.stderr
    for message in sys.stdin:
        try:
            shown = str(answer(message.strip()))
        except Exception as error:
            shown = f"{type(error).__name__}: {error}"
        print(json.dumps(shown), file=answers, flush=True)
