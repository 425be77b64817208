"""What every adapter must do with a tool that the server's config gates. `agent` is as in Scenarios."""

import pytest

import dizgin
from harness import PATIENCE, call, eventually, in_background, say
from scenarios import Shop, guarded


def check_one_item(admin, workflow, effects):
    (run,) = admin.runs(workflow)
    assert len(admin.get("/reviews", run=run["id"], status="all")["items"]) == 1
    assert (run["status"], admin.effects(workflow)) == ("succeeded", effects)


class GateScenarios:
    @pytest.fixture
    def shop(self):
        return Shop()

    @pytest.fixture
    def left_to_the_gateway(self, monkeypatch):
        """The adapter does not say which tools it admits, as with a tool that it has not seen."""
        monkeypatch.setattr("dizgin._admits.finders", set())

    @pytest.mark.parametrize("tool", ["credit", "void"], ids=["declared too", "only in the config"])
    @pytest.mark.parametrize(
        ("action", "amounts", "heard"),
        [("approve", [100], "Done for 100."), ("edit", [40], "changed the arguments"), ("reject", [], "rejected")],
    )
    def test_a_gated_tool_has_one_item(self, agent, model, admin, workflow, shop, order, tool, action, amounts, heard):
        model.turns(call(tool, order=order, amount=100), say("All done."))
        program = in_background(lambda: guarded(workflow, agent))
        item = admin.item(workflow, program)
        assert shop.done == []
        admin.decide(item, action, **({"value": {"order": order, "amount": 40}} if action == "edit" else {}))
        assert program.result(PATIENCE).output == "All done."
        assert shop.done == [(tool, order, amount) for amount in amounts]
        assert heard in model.heard
        check_one_item(admin, workflow, ["succeeded"] * len(amounts))

    def test_the_wait_for_a_gated_tool_is_the_runs_own(self, agent, model, admin, workflow, shop, order, caplog):
        model.turns(call("void", order=order, amount=100), say("All done."))
        with pytest.raises(dizgin.Waiting, match="approval"):
            guarded(workflow, agent, name=workflow, wait=0)
        assert "same request" not in caplog.text, "the gateway held no answer"
        assert (admin.item(workflow)["kind"], shop.done) == ("approval", [])

    def test_a_read_waits_only_when_its_rule_holds(self, agent, model, admin, workflow, shop):
        model.turns(call("open_file", of="bob"), call("open_file", of="ada"), say("All done."))
        program = in_background(lambda: guarded(workflow, agent))
        item = admin.item(workflow, program)
        assert (item["value"], shop.done) == ({"of": "ada"}, [("open_file", "bob")])
        admin.decide(item, "approve")
        program.result(PATIENCE)
        assert shop.done == [("open_file", "bob"), ("open_file", "ada")]
        check_one_item(admin, workflow, [])

    def test_a_key_that_only_python_declares_spares_a_second_approval(self, agent, model, admin, workflow, shop, order):
        model.turns(call("credit", order=order, amount=100), say("All done."))
        program = in_background(lambda: guarded(workflow, agent))
        admin.decide(admin.item(workflow, program), "approve")
        program.result(PATIENCE)
        guarded(workflow, agent, wait=0)
        assert shop.done == [("credit", order, 100)]
        assert "Done for 100." in model.heard

    @pytest.mark.usefixtures("left_to_the_gateway")
    @pytest.mark.parametrize(("action", "amounts"), [("approve", [100]), ("edit", [40]), ("reject", [])])
    def test_a_call_that_the_gateway_held_is_taken_over(
        self, agent, model, admin, workflow, shop, order, action, amounts
    ):
        def patiently():
            with dizgin.run(workflow) as run:
                run._session.headers["X-Dizgin-Wait"] = "9m"  # The tests' server holds for only a moment.
                agent("Help the customer.")

        model.turns(call("credit", order=order, amount=100), say("All done."))
        program = in_background(patiently)
        item = admin.item(workflow, program)
        assert "Help the customer." in str(item["evidence"]["conversation"])
        admin.decide(item, action, **({"value": {"order": order, "amount": 40}} if action == "edit" else {}))
        program.result(PATIENCE)
        assert shop.done == [("credit", order, amount) for amount in amounts]
        check_one_item(admin, workflow, ["succeeded"] * len(amounts))


class UnstreamedGateScenarios(GateScenarios):
    """A stream that the gateway holds raises when its hold ends."""

    @pytest.mark.usefixtures("left_to_the_gateway")
    def test_a_hold_that_ends_is_waited_out(self, agent, model, admin, workflow, shop, order, caplog):
        model.turns(call("credit", order=order, amount=100), say("All done."))
        program = in_background(lambda: guarded(workflow, agent))
        eventually(lambda: "Waiting. Dizgin: approval" in caplog.text, unless=program)
        admin.decide(admin.item(workflow), "approve")
        assert program.result(PATIENCE).output == "All done."
        assert (shop.done, len(model.requests)) == ([("credit", order, 100)], 2)
        check_one_item(admin, workflow, ["succeeded"])
