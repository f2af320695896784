"""The task list against a model of its rules, through two boards that each have their own cache."""

import graphlib
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import count

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from agentd.errors import UsageError
from agentd.protocol.teams import Roster
from agentd.store.team_files.team import TeamFiles

IDS = st.sampled_from("123456")
NAMES = st.sampled_from(["ann", "bob"])


@dataclass
class Entry:
    blockers: set
    owner: str | None = None
    status: str = "pending"


def allowed_if(condition):
    return nullcontext() if condition else pytest.raises(UsageError)


class TaskList(RuleBasedStateMachine):
    def __init__(self, state):
        super().__init__()
        TeamFiles(state, "cart").create(Roster(name="cart"))
        self.mark = state / "tasks/cart/.highwatermark"
        self.tasks, self.other = TeamFiles(state, "cart").tasks, TeamFiles(state, "cart").tasks
        self.model, self.made = {}, 0

    def ready(self, id):
        return all(self.model[blocker].status == "completed" for blocker in self.model[id].blockers)

    def open_to(self, id, name):
        return id in self.model and self.model[id].owner in (None, name)

    @initialize()
    def plan(self):
        for blockers in (set(), set(), {"1"}, {"3"}):
            self.create(blockers)

    @rule(blockers=st.sets(IDS, max_size=2))
    def create(self, blockers):
        with allowed_if(known := blockers <= self.model.keys()):
            task = self.tasks.create("Sum", "", blocked_by=sorted(blockers))
        if known:
            self.made += 1
            assert task.id == str(self.made)
            self.model[task.id] = Entry(set(blockers))

    @rule(id=IDS, blocker=IDS)
    def block(self, id, blocker):
        fine = {id, blocker} <= self.model.keys()
        graph = graphlib.TopologicalSorter({id: entry.blockers for id, entry in self.model.items()})
        graph.add(id, blocker)
        try:
            graph.prepare()
        except graphlib.CycleError:
            fine = False
        with allowed_if(fine):
            self.tasks.update(id, add_blocked_by=[blocker])
        if fine:
            self.model[id].blockers.add(blocker)

    @rule(name=NAMES)
    def claim_the_next(self, name):
        pending = [id for id, entry in self.model.items() if entry.status == "pending" and self.ready(id)]
        free = [id for id in pending if self.open_to(id, name)]
        expected = min(free, key=lambda id: (self.model[id].owner is None, int(id)), default=None)
        task = self.tasks.claim(name)
        assert (task and task.id) == expected
        if task:
            self.model[task.id].owner, self.model[task.id].status = name, "in_progress"

    @rule(name=NAMES, id=IDS)
    def claim(self, name, id):
        with allowed_if(fine := self.open_to(id, name) and self.ready(id) and self.model[id].status != "completed"):
            self.tasks.claim(name, id)
        if fine:
            self.model[id].owner, self.model[id].status = name, "in_progress"

    @rule(name=NAMES, id=IDS, status=st.sampled_from(["completed", "in_progress", "pending"]))
    def move(self, name, id, status):
        with allowed_if(fine := self.open_to(id, name) and (status == "pending" or self.ready(id))):
            self.tasks.update(id, by=name, status=status)
        if fine:
            self.model[id].status = status
            if status == "in_progress":
                self.model[id].owner = name

    @rule(id=IDS, owner=st.none() | NAMES)
    def assign(self, id, owner):
        with allowed_if(id in self.model):
            self.tasks.update(id, owner=owner or "")
        if entry := self.model.get(id):
            entry.owner = owner
            if owner is None and entry.status == "in_progress":
                entry.status = "pending"

    @rule(name=NAMES)
    def release(self, name):
        held = [id for id, entry in self.model.items() if entry.owner == name and entry.status != "completed"]
        assert [task.id for task in self.tasks.release(name)] == held
        for id in held:
            self.model[id].owner, self.model[id].status = None, "pending"

    @rule(id=IDS)
    def delete(self, id):
        with allowed_if(id in self.model):
            self.tasks.delete(id)
        self.model.pop(id, None)
        for entry in self.model.values():
            entry.blockers.discard(id)

    @rule()
    def lose_the_mark(self):
        self.mark.unlink(missing_ok=True)

    @invariant()
    def the_other_board_sees_the_model(self):
        self.tasks, self.other = self.other, self.tasks
        found = self.tasks.all()
        assert [(task.id, Entry(set(task.blocked_by), task.owner, task.status)) for task in found] == [
            *self.model.items()
        ]
        for task in found:
            assert task.blocks == [id for id, entry in self.model.items() if task.id in entry.blockers]


def test_the_task_list_follows_its_rules(state):
    runs = count()
    limits = settings(
        max_examples=40, stateful_step_count=30, deadline=None, database=None, suppress_health_check=list(HealthCheck)
    )
    run_state_machine_as_test(lambda: TaskList(state / str(next(runs))), settings=limits)
