"""What every adapter must do. A framework's test module inherits these and provides `agent`, a fixture that
gives a function of a prompt. Its agent is called clerk and has the Shop's tools, declared as in EFFECTS."""

import functools
import runpy
import threading

import pytest

import dizgin
from harness import MICROS_PER_CALL, PATIENCE, ROOT, call, documented, eventually, in_background, say

EFFECTS = {
    "read": ["search", "open_file"],
    "irreversible": ["refund", dizgin.Tool("credit", key="order")],
    "write": [dizgin.Tool("ship", key="order")],
}
BANK = {"read": ["balance"], "write": [dizgin.Tool("pay", key="order")]}


class Shop:
    def __init__(self):
        self.done, self.keys = [], []
        self.after = lambda: None

    def act(self, *what):
        self.done.append(what)
        self.keys.append(dizgin.idempotency_key())
        self.after()

    def tools(self):
        def search(query: str) -> str:
            """Searches the help pages."""
            self.act("search", query)
            return "No results."

        def refund(order: int, amount: int) -> str:
            """Pays an order back."""
            self.act("refund", order, amount)
            return f"Refunded {amount}."

        def ship(order: int) -> str:
            """Ships an order."""
            self.act("ship", order)
            return f"Parcel {len(self.done)} is on its way."

        def email(to: str) -> str:
            """Sends an email. Nobody declares it."""
            self.act("email", to)
            return "Sent."

        return [search, refund, ship, email]

    def all_tools(self):
        """Adds those that the server's config gates."""

        def credit(order: int, amount: int) -> str:
            """Adds to an account."""
            self.act("credit", order, amount)
            return f"Done for {amount}."

        def void(order: int, amount: int) -> str:
            """Voids a charge. Only the config says that it cannot be undone."""
            self.act("void", order, amount)
            return f"Done for {amount}."

        def open_file(of: str) -> str:
            """Reads a customer's file."""
            self.act("open_file", of)
            return f"The file of {of} is empty."

        return [*self.tools(), credit, void, open_file]

    def raises(self, error):
        def fail():
            raise error

        self.after = fail


def guarded(workflow, program, **options):
    with dizgin.run(workflow, **options) as run:
        run.output = program("Help the customer.")
    return run


class Scenarios:
    # How often the framework starts a failing task. Without a name, each start is a new run.
    attempts = 1

    @pytest.fixture
    def shop(self):
        return Shop()

    @pytest.fixture
    def held(self, agent, model, admin, workflow, shop):
        """A program that waits for the approval of a refund."""
        model.turns(call("refund", order=7, amount=100), say("All done."))
        program = in_background(lambda: guarded(workflow, agent))
        item = admin.item(workflow, program)
        assert (item["kind"], shop.done) == ("approval", [])
        return program, item

    def test_a_loop_is_stopped_within_five_calls(self, agent, model, admin, workflow):
        model.turns(call("search", query="refund policy"))
        with pytest.raises(dizgin.Stopped, match="repeated_action"):
            guarded(workflow, agent)
        assert len(model.requests) <= 5
        (run,) = admin.runs(workflow)
        assert (run["status"], run["reason"]) == ("stopped", "repeated_action")
        assert run["usage"]["wasted_tokens"] > 0

    def test_a_loop_on_an_undeclared_tool_writes_once(self, agent, model, workflow, shop):
        model.turns(call("email", to="ada"))
        with pytest.raises(dizgin.Stopped, match=r"repeated_action|no_progress"):
            guarded(workflow, agent)
        assert len(model.requests) <= 5
        assert shop.done == [("email", "ada")]

    def test_the_base_url_alone_stops_a_loop(self, agent, model):
        model.turns(call("search", query="refund policy"))
        with pytest.raises(Exception, match="Dizgin: repeated_action"):
            agent("Help the customer.")
        assert sum(request.turn == 0 for request in model.requests) == self.attempts
        assert max(request.turn for request in model.requests) < 5

    def test_an_approved_tool_runs_exactly_once(self, held, model, admin, shop):
        program, item = held
        admin.decide(item, "approve")
        run = admin.run(program.result(PATIENCE).id)
        assert shop.done == [("refund", 7, 100)]
        assert shop.keys[0]
        assert "Refunded 100." in model.heard
        assert (run["status"], run["output"]) == ("succeeded", "All done.")
        assert (run["usage"]["tool_calls"], run["usage"]["cost_micros"]) == (1, 2 * MICROS_PER_CALL)

    def test_an_edited_tool_runs_as_edited(self, held, model, admin, shop):
        program, item = held
        admin.decide(item, "edit", value={"order": 7, "amount": 40})
        program.result(PATIENCE)
        assert shop.done == [("refund", 7, 40)]
        assert "A person changed the arguments" in model.heard

    def test_a_rejected_tool_never_runs(self, held, model, admin, shop):
        program, item = held
        admin.decide(item, "reject")
        assert program.result(PATIENCE).output == "All done."
        assert shop.done == []
        assert "Dizgin: rejected" in model.heard

    def test_a_kill_switch_ends_the_wait_for_approval(self, held, model, admin, workflow, shop):
        admin.switch("stop", workflow=workflow)
        with pytest.raises(dizgin.Stopped, match="kill_switch"):
            held[0].result(PATIENCE)
        assert (shop.done, len(model.requests)) == ([], 1)

    def test_a_kill_switch_raises_and_names_its_reason(self, agent, model, admin, workflow, shop):
        model.turns(call("search", query="fees"), say("All done."))
        shop.after = lambda: admin.switch("stop", workflow=workflow)
        with pytest.raises(dizgin.Stopped, match=r"kill_switch.*drill") as raised:
            guarded(workflow, agent)
        assert raised.value.reason == "kill_switch"
        assert len(model.requests) == 1

    def test_a_paused_run_goes_on_when_the_switch_is_lifted(self, agent, model, admin, workflow, shop, caplog):
        model.turns(call("search", query="fees"), say("All done."))
        shop.after = lambda: admin.switch("pause", workflow=workflow)
        program = in_background(lambda: guarded(workflow, agent))
        eventually(lambda: "Waiting. Dizgin: kill_switch" in caplog.text, unless=program)
        assert len(model.requests) == 1
        admin.clean_up()
        assert program.result(PATIENCE).output == "All done."
        assert (len(shop.done), len(model.requests)) == (1, 2)

    def test_a_write_that_raises_goes_to_a_person_and_is_not_repeated(self, agent, model, admin, workflow, shop):
        model.turns(call("email", to="ada"), say("All done."))
        shop.raises(TimeoutError("the mail server hung"))
        program = in_background(lambda: guarded(workflow, agent))
        item = admin.item(workflow, program)
        assert (item["kind"], len(model.requests)) == ("effect", 1)
        admin.decide(item, "edit", value="It arrived.")
        program.result(PATIENCE)
        assert shop.done == [("email", "ada")]
        assert "It arrived." in model.heard
        assert "hung" not in model.heard

    def test_a_write_that_says_it_changed_nothing_needs_no_person(self, agent, model, workflow, shop):
        model.turns(call("email", to="nobody"), say("All done."))
        shop.raises(dizgin.NotDone("No such address."))
        guarded(workflow, agent, wait=0)
        assert "No such address." in model.heard
        assert len(shop.done) == 1

    def test_arguments_that_do_not_fit_go_back_to_the_model(self, agent, model, workflow, shop):
        model.turns(call("email", address="ada"), call("email", to="ada"), say("All done."))
        guarded(workflow, agent, wait=0)
        assert shop.done == [("email", "ada")]

    def test_a_business_key_runs_once_across_runs(self, agent, model, workflow, shop, order):
        model.turns(call("ship", order=order), say("All done."))
        guarded(workflow, agent)
        guarded(workflow, agent)
        assert shop.done == [("ship", order)]
        assert "Parcel 1 is on its way." in model.heard

    @pytest.mark.parametrize("asked", [call("refund", order=7, amount=1), call("email", to="ada")])
    def test_no_tool_runs_while_dizgin_is_unreachable(self, agent, model, relay, workflow, shop, asked):
        def script(_):
            relay.down = True
            return asked

        model.script = script
        with pytest.raises(dizgin.Unreachable, match=relay.url):
            guarded(workflow, agent, url=relay.url, outage=0.1)
        assert (shop.done, len(model.requests)) == ([], 1)

    def test_lost_answers_do_not_repeat_a_write(self, agent, model, relay, admin, workflow, shop):
        model.turns(call("email", to="ada"), say("All done."))
        relay.lose = ["guarded-runs", "tool-calls", "settle", "finish"]
        guarded(workflow, agent, url=relay.url)
        assert (relay.lose, shop.done) == ([], [("email", "ada")])
        assert [run["status"] for run in admin.runs(workflow)] == ["succeeded"]

    def test_a_write_does_not_run_outside_a_run(self, agent, model, shop):
        model.turns(call("refund", order=7, amount=1), say("All done."))
        try:
            agent("Help the customer.")
            told = model.heard
        except Exception as error:
            told = str(error)
        assert "with dizgin.run(" in told
        assert shop.done == []

    def test_concurrent_runs_are_never_mixed(self, agent, model, admin, workflow, shop):
        runs = 3
        meeting = threading.Barrier(runs, timeout=PATIENCE)

        def script(request):
            meeting.wait()
            return say("All done.") if request.turn else call("email", to="ada")

        model.script = script
        programs = [in_background(lambda: guarded(workflow, agent)) for _ in range(runs)]
        for run in [admin.run(program.result(PATIENCE).id) for program in programs]:
            assert (run["usage"]["steps"], run["usage"]["tool_calls"]) == (2, 1)
        assert len(set(shop.keys)) == runs


class McpScenarios:
    """What every MCP client must do. `teller` is like `agent`, with the bank's tools declared as in BANK."""

    def shown(self, bank, tool):
        """The name that the model is given for one of the bank's tools."""
        return tool

    @pytest.mark.parametrize("fault", ["isError", "protocol error"])
    def test_an_mcp_tool_that_pays_and_then_fails_pays_once(self, teller, bank, model, admin, workflow, order, fault):
        bank.fault = fault
        pay = call(self.shown(bank, "pay"), order=order)
        model.turns(pay, pay, say("All done."))
        program = in_background(lambda: guarded(workflow, teller))
        item = admin.item(workflow, program)
        assert (item["kind"], admin.effects(workflow), bank.paid) == ("effect", ["unknown"], [order])
        assert len(model.requests) == 1
        admin.decide(item, "approve")
        assert (program.result(PATIENCE).output, bank.paid) == ("All done.", [order])

    def test_an_mcp_tool_keeps_its_key_across_runs(self, teller, bank, model, admin, workflow, order):
        model.turns(call(self.shown(bank, "pay"), order=order), say("All done."))
        guarded(workflow, teller, wait=0)
        guarded(workflow, teller, wait=0)
        assert (bank.paid, admin.effects(workflow)) == ([order], ["succeeded"])

    def test_mcp_arguments_that_do_not_fit_go_back_to_the_model(self, teller, bank, model, admin, workflow, order):
        pay = self.shown(bank, "pay")
        model.turns(call(pay, order=order, cents="lots"), call(pay, order=order), say("All done."))
        guarded(workflow, teller, wait=0)
        assert (bank.paid, sorted(admin.effects(workflow))) == ([order], ["failed", "succeeded"])

    def test_an_mcp_read_that_fails_needs_no_person(self, teller, bank, model, workflow):
        model.turns(call(self.shown(bank, "balance")), say("All done."))
        assert guarded(workflow, teller, wait=0).output == "All done."
        assert "The books are closed." in model.heard


def check_unknown(admin, workflow, program):
    """Runs a program whose one write ends in doubt."""
    with pytest.raises(dizgin.Waiting, match="effect_unknown"), dizgin.run(workflow, wait=0):
        program("Help the customer.")
    assert admin.effects(workflow) == ["unknown"]


def check_held(admin, workflow, program, done):
    """Runs a program that calls one irreversible tool, which adds to `done`."""

    def run():
        with dizgin.run(workflow):
            program("Help the customer.")

    running = in_background(run)
    item = admin.item(workflow, running)
    assert (item["kind"], done) == ("approval", [])
    admin.decide(item, "approve")
    running.result(PATIENCE)
    assert (len(done), admin.effects(workflow)) == (1, ["succeeded"])


def check_healthy_team(admin, model, run, edges, tool_calls):
    recorded = admin.run(run.id)
    assert recorded["status"] == "succeeded"
    assert admin.edges(run.id) == edges
    assert recorded["usage"]["cost_micros"] == len(model.requests) * MICROS_PER_CALL
    assert (recorded["usage"]["tool_calls"], recorded["usage"]["wasted_tokens"]) == (tool_calls, 0)


def check_approval(admin, workflow, program):
    """Runs a program whose model asks for one refund, and approves it."""
    running = in_background(program)
    admin.decide(admin.item(workflow, running), "approve")
    running.result(PATIENCE)
    (run,) = admin.runs(workflow)[:1]
    assert run["status"] == "succeeded"
    return run


def check_example(admin, capsys, folder):
    run = check_approval(
        admin,
        f"refunds-{folder}",
        lambda: runpy.run_path(str(ROOT / "examples" / folder / "main.py"), run_name="__main__"),
    )
    printed = capsys.readouterr().out
    assert printed.count("Simulated refund of $40 for order 7") == 1
    assert f"/runs/{run['id']}" in printed
    assert admin.edges(run["id"])


def check_docs(admin, model, heading, recipe, **names):
    """Runs the lines that the manual and the connect page give for a framework."""
    model.turns(call("refund", order=7, amount=40), say("All done."))
    for code in (documented(heading)[0], admin.pasted(f"recipe-{recipe}")["Python"]):
        check_approval(admin, "support", functools.partial(exec, code, dict(names)))
        assert "Refunded 40." in model.heard
