"""Run these through `go test ./tests/python`, which starts the built binary and the simulated provider."""

import os
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness", "scenarios", "gate_scenarios")

from bank import Bank  # noqa: E402
from harness import Admin, Model, RawModel, Relay  # noqa: E402

if "TEST_SCRIPT_FILE" not in os.environ:
    pytest.exit(__doc__, returncode=2)

_key = Admin().post("/keys", name="pytest", role="runner", tenant="*")["key"]
os.environ.update(
    DIZGIN_KEY=_key,
    OPENAI_API_KEY=_key,
    OPENAI_BASE_URL=os.environ["DIZGIN_URL"] + "/gateway/main/v1",
    ANTHROPIC_API_KEY=_key,
    ANTHROPIC_BASE_URL=os.environ["DIZGIN_URL"] + "/gateway/claude",
    CREWAI_DISABLE_TELEMETRY="true",
    CREWAI_DISABLE_TRACKING="true",
    CREWAI_DISABLE_VERSION_CHECK="true",
    CREWAI_TRACING_ENABLED="false",
    CREWAI_TESTING="true",
    LANGSMITH_TRACING="false",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    FASTMCP_CHECK_FOR_UPDATES="off",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    OTEL_SDK_DISABLED="true",
    ANONYMIZED_TELEMETRY="false",
)

_strays: list[str] = []


def _only_loopback(event: str, args: tuple) -> None:
    if event == "socket.getaddrinfo":
        host = args[0].decode() if isinstance(args[0], bytes) else args[0]
    elif event == "socket.connect" and isinstance(args[1], tuple):
        host = args[1][0]
    else:
        return
    if host not in ("127.0.0.1", "::1", "localhost"):
        _strays.append(host)
        raise OSError(f"The tests stay on loopback, and {host} is not.")


sys.addaudithook(_only_loopback)


@pytest.fixture(autouse=True)
def nothing_leaves_the_machine() -> Iterator[None]:
    yield
    assert not _strays


@pytest.fixture
def model() -> Iterator[Model]:
    with Model() as served:
        Path(os.environ["TEST_SCRIPT_FILE"]).write_text(served.url)
        yield served


@pytest.fixture
def raw() -> Iterator[RawModel]:
    with RawModel() as served:
        Path(os.environ["TEST_SCRIPT_FILE"]).write_text(served.url)
        yield served


@pytest.fixture
def own_declarations(monkeypatch: pytest.MonkeyPatch) -> None:
    """Starts a test with no tool declared, and forgets what it declares."""
    monkeypatch.setattr("dizgin._declarations._declared", {})


@pytest.fixture
def bank() -> Iterator[Bank]:
    with Bank() as served:
        yield served


@pytest.fixture
def order() -> int:
    """A business key that no other test has used."""
    return uuid.uuid4().int % 10**9


@pytest.fixture
def relay() -> Iterator[Relay]:
    with Relay() as served:
        yield served


@pytest.fixture
def admin() -> Iterator[Admin]:
    admin = Admin()
    yield admin
    admin.clean_up()


@pytest.fixture
def workflow() -> str:
    """A name that no other test's kill switch matches."""
    return f"test-{uuid.uuid4().hex[:8]}"
