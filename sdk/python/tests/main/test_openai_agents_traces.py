import os
import subprocess
import sys

import pytest

from harness import PATIENCE, ROOT, Served

PROGRAM = """
import sys
import agents
import dizgin.openai_agents
from agents.tracing.processors import default_exporter

default_exporter().endpoint = sys.argv[1]
dizgin.openai_agents.attach()
config = agents.RunConfig()
{setting}
with dizgin.run(sys.argv[2]):
    print(agents.Runner.run_sync(agents.Agent("clerk", model="m"), "A secret.", run_config=config).final_output)
"""


class Collector(Served):
    def __init__(self):
        self.keys = set()

    def answer(self, handler, _):
        self.keys.add(handler.headers["Authorization"].removeprefix("Bearer "))
        return 200, b"{}"


@pytest.mark.parametrize(
    ("setting", "sent"),
    [
        ("", set()),
        ("agents.set_tracing_export_api_key('own')", {"own"}),
        ("config.tracing = {'api_key': 'own'}", {"own"}),
    ],
    ids=["by default", "the exporter's own key", "a run's own key"],
)
def test_traces_never_leave_with_a_dizgin_key(model, workflow, setting, sent):
    """The SDK sends its last traces as the process ends, so this is a process of its own."""
    env = os.environ | {"OPENAI_AGENTS_DISABLE_TRACING": "0", "PYTHONPATH": str(ROOT / "sdk/python/src")}
    with Collector() as collector:
        command = [sys.executable, "-c", PROGRAM.format(setting=setting), collector.url, workflow]
        ended = subprocess.run(command, env=env, capture_output=True, text=True, timeout=2 * PATIENCE)
    assert (ended.stdout, collector.keys) == ("Done.\n", sent), ended.stderr
    assert ("set_tracing_export_api_key" in ended.stderr) == (not sent)
