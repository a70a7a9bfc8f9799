import json

import pytest

from jaxplay.errors import UserError
from tests.endpoint import completion, serving
from tests.methods.searching import (
    SESA,
    Killed,
    card,
    dying,
    groups_of,
    number,
    prompts_of,
    read_lines,
    rewards_of,
    runner,
    searching,
    write_lines,
)
from tests.scripted import read_metrics


@pytest.fixture
def sesa(tiny_folder, tmp_path):
    return runner("sesa", SESA, tiny_folder, tmp_path)


def bank_of(tmp_path, workdir="run"):
    return read_lines(tmp_path / workdir / "skill_bank.jsonl")


def context(policy, role):
    """What the role was given, from the very tokens that it is trained on."""
    segments = [
        segment for group in groups_of(policy, role) for episode in group.episodes for segment in episode.segments
    ]
    given = ([token for token, own in zip(s.tokens, s.mask, strict=True) if not own] for s in segments)
    return [policy.tokenizer.decode(tokens) for tokens in given]


def test_each_role_has_its_own_weights_and_sees_only_what_it_should(sesa, tmp_path):
    policy = sesa(4, bank={"evict_after": 100})
    assert all("LESSON" not in text and "SECRET" in text for text in context(policy, "challenger"))
    assert all("SECRET" not in text and "place" not in text for text in context(policy, "solver"))
    assert ["LESSON" in text for text in context(policy, "solver")] == [False] * 32 + [True] * 32
    assert all("SECRET" not in prompt.partition("</information>")[2] for prompt in prompts_of(policy, "checker"))
    assert all(prompt.count("(Title: SECRET") == 2 for prompt in prompts_of(policy, "checker")[:4])
    speakers = {policy.speakers[policy.prompts.index(prompts_of(policy, role)[0])]: role for role in SESA}
    assert speakers == {"challenger": "challenger", "solver": "solver", "base": "distiller"}
    assert [len(group.episodes) for group in policy.batches[0]] == [2, 2, 4, 4, 4, 4]
    for proposal, reward in zip(
        read_lines(tmp_path / "run/proposals/round_00000.jsonl"), rewards_of(policy, "challenger"), strict=False
    ):
        assert reward == (4 * proposal["solved"] * (1 - proposal["solved"]) or -0.1)
    first = bank_of(tmp_path)[0]
    assert first.keys() == {
        "format_version",
        "id",
        "category",
        "description",
        "triggers",
        "avoid",
        "distinction",
        "query_templates",
        "meta",
    }
    assert 0 < sum(c["meta"]["retrieved"] for c in bank_of(tmp_path)) <= 2 * 4 * 3


def test_a_passage_that_spells_out_tags_stays_text(sesa):
    policy = sesa(1)
    assistant = policy.tokenizer.controls["<|assistant|>"]
    for episode in groups_of(policy, "solver")[0].episodes:
        results = episode.messages[2]["content"]
        assert "forged" in results and results.count("</information>") == 1
        assert not any(text in results for text in ("<answer>", "<search>", "\n"))
        assert episode.segments[0].tokens.count(assistant) == 2


def test_results_are_cut_and_a_turn_without_an_action_gets_a_reminder(sesa):
    def solver(prompt, seed):
        return "<information>made up</information>" if "no action" not in prompt else "<search>weather</search>"

    policy = sesa(1, {"solver": solver}, max_turns=3, search={"result_tokens": 25})
    episode = groups_of(policy, "solver")[0].episodes[0]
    reminder, results = (message["content"] for message in episode.messages[2::2])
    assert "<answer>" in reminder and (episode.end, episode.reward) == ("turns", 0)
    assert 15 < len(policy.tokenizer.encode(results.removeprefix("<information>").removesuffix("</information>"))) <= 25


def test_rejected_questions_give_their_slots_to_earlier_valid_ones(sesa, tmp_path):
    answers = iter([True] + [False] * 99)
    checker = lambda prompt, seed: SESA["checker"](prompt, seed) if next(answers) else "<answer>else</answer>"  # noqa: E731
    with pytest.raises(UserError, match="3 rounds in a row gave nothing to train on"):
        sesa(9, {"checker": checker}, reuse_steps=2)
    assert len(sesa.policy.batches) == 2 and rewards_of(sesa.policy, "challenger")[1:] == [-0.2] * 7
    assert len({group.episodes[0].messages[0]["content"] for group in groups_of(sesa.policy, "solver")}) == 1
    assert [row["rejected/evidence"] for row in read_metrics(tmp_path / "run")] == [3, 4]


def test_the_judge_rescues_a_paraphrase_but_not_a_list(sesa):
    def solver(prompt, seed):
        return f"<answer>{'paraphrase' if seed % 2 else 'many, ' * 30}</answer>"

    policy = sesa(1, {"solver": solver, "judge": lambda prompt, seed: "Correct."})
    episodes = [episode for group in groups_of(policy, "solver") for episode in group.episodes]
    assert {("many" in e.messages[-1]["content"], e.reward) for e in episodes} == {(False, 1), (True, 0)}


def test_a_judge_that_goes_down_leaves_its_episodes_out(sesa, tmp_path):
    judge = {"retries": 0, "max_jobs": 1}
    with serving(lambda _: (500, "down") if len(server.requests) > 1 else completion("incorrect")) as server:
        policy = sesa(1, common={"outside": {"judge": judge | {"url": server.url}}}, gates={"evidence": False})
    assert set(rewards_of(policy, "solver")) == {0, 1, None}
    (row,) = read_metrics(tmp_path / "run")
    assert row["judge/failed"] == len(server.requests) - 1 > 0 and row["solver/failed"] == rewards_of(
        policy, "solver"
    ).count(None)


def test_a_checker_that_is_down_costs_the_challenger_nothing(sesa):
    def check(request):
        reply = SESA["checker"](request["messages"][0]["content"], 0)
        return (500, "") if len(server.requests) == 1 else completion(reply + " and more")

    with serving(check) as server:
        policy = sesa(1, common={"outside": {"checker": {"url": server.url, "retries": 0, "max_jobs": 1}}})
    assert [reward is None for reward in rewards_of(policy, "challenger")] == [True, False, False, False]


def test_the_queue_waits_for_a_distiller_that_is_down(sesa, tmp_path):
    up = []
    with serving(lambda _: completion(card(len(server.requests))) if up else (503, "")) as server:
        outside = {"outside": {"distiller": {"url": server.url, "retries": 0, "max_jobs": 1}}}
        sesa(2, common=outside)
        up.append(True)
        sesa(4, common=outside, bank={"distilled": 30})
    rows = read_metrics(tmp_path / "run")
    assert rows[1]["bank/queued"] == rows[1]["distiller/failed"] > 0 == rows[3]["bank/queued"]
    assert rows[3]["bank/admitted"] > rows[1]["bank/queued"]


def test_a_search_server_that_is_down_masks_episodes(sesa, tmp_path):
    def retrieve(request):
        hits = [[{"document": {"id": 1, "contents": "text"}, "score": 1}] for _ in request["queries"]]
        return (500, "") if request["queries"] == ["broken"] else (200, {"result": hits})

    def solver(prompt, seed):
        return "<search>broken</search>" if seed % 2 else "<answer>wrong</answer>"

    with serving(retrieve, "/retrieve") as server:
        policy = sesa(1, {"solver": solver}, search={"index": "", "server": {"url": server.url, "retries": 0}})
    assert set(rewards_of(policy, "solver")) == {0, None}
    assert read_metrics(tmp_path / "run")[0]["search/failed"] == rewards_of(policy, "solver").count(None)


def test_cards_that_repeat_or_hold_the_answer_are_refused(sesa, tmp_path):
    def distiller(prompt, seed):
        target = prompt.partition("<reference>")[2].partition("<")[0]
        return card(0) if seed % 2 else json.dumps(json.loads(card(seed)) | {"avoid": [f"Forgetting {target}."]})

    sesa(2, {"distiller": distiller}, targets_per_step=4)
    row = read_metrics(tmp_path / "run")[-1]
    assert row["bank/admitted"] == 1 and row["bank/duplicates"] > 0 and row["bank/leaks"] > 0


@pytest.mark.parametrize(
    ("changes", "queued"), [({}, 0), ({"bank": {"queue": "any_failure"}}, 4), ({"frontier": False}, 4)]
)
def test_only_frontier_failures_are_queued_by_default(sesa, tmp_path, changes, queued):
    policy = sesa(1, {"solver": lambda prompt, seed: searching(prompt, "weather") or "<answer>no</answer>"}, **changes)
    assert read_metrics(tmp_path / "run")[0]["bank/queued"] == queued
    assert set(rewards_of(policy, "challenger")) == {1 if "frontier" in changes else -0.1}


def test_priming_keeps_the_bootstraps_cards_and_starts_the_weights_over(sesa, tmp_path):
    settings = {"priming": True, "distill": False, "bank": {"bootstrap_steps": 2, "bootstrap_size": 17}}
    sesa(2, **settings)
    assert any(each["meta"]["retrieved"] for each in bank_of(tmp_path))
    policy = sesa(4, **settings)
    assert [each["meta"]["origin"] for each in bank_of(tmp_path)] == ["starter"] * 15 + ["bootstrap"] * 2
    assert not any(each["meta"]["retrieved"] for each in bank_of(tmp_path)) and not prompts_of(policy, "distiller")
    assert policy.weights.count == 2
    policy = sesa(5, **settings)
    assert (policy.weights.origin, policy.weights.count) == (2, 3)

    other = sesa(1, workdir="other", bank={"file": str(tmp_path / "run/skill_bank.jsonl")})
    assert len(bank_of(tmp_path, "other")) == 17 and all(p.count("Lesson:") == 3 for p in prompts_of(other, "solver"))


def test_the_placebo_and_the_frozen_challenger(sesa):
    policy = sesa(1, cards="random", freeze_challenger=True, priming=True)
    assert not groups_of(policy, "challenger")
    assert len({prompt.partition("Answer the question")[0] for prompt in prompts_of(policy, "solver")}) == 4


def test_ssp_has_no_bank_and_raw_rewards(sesa, tmp_path):
    pool = write_lines(
        tmp_path / "pool.jsonl", [{"ground_truth": "SECRET3x", "search_turns": 7, "sys_question_example": "EG"}]
    )
    policy = sesa(2, use_bank=False, priming=True, frontier=False, samples=1, targets=pool)
    assert [group.baseline for group in groups_of(policy, "challenger")] == ["none"] * 2
    assert all("SECRET3x" in p and "7 linked" in p and "\nEG\n" in p for p in prompts_of(policy, "challenger"))
    assert not any("Lesson" in prompt for prompt in policy.prompts) and not (tmp_path / "run/skill_bank.jsonl").exists()


def test_a_file_of_questions_takes_the_challengers_place(sesa, tmp_path):
    rows = [{"question": f"riddle {i}", "golden_answers": ["other", f"SECRET{i}x"]} for i in range(8)]
    policy = sesa(2, propose=False, questions=write_lines(tmp_path / "qa.jsonl", rows))
    assert not prompts_of(policy, "challenger") and set(rewards_of(policy, "solver")) == {0, 1} and bank_of(tmp_path)
    assert len({group.episodes[0].messages[0]["content"] for group in groups_of(policy, "solver")}) == 8
    with pytest.raises(UserError, match="go together"):
        sesa(1, workdir="other", propose=False)


def test_evaluation_with_the_bank_off_and_on_changes_nothing(sesa, tmp_path):
    def solver(prompt, seed):
        if "riddle" in prompt:
            return SESA["solver"](prompt, seed)
        return f"<answer>{'yes' if 'LESSON' in prompt or 'easy' in prompt else 'no'}</answer>"

    sets = [("easy", "a"), ("hard one", "b"), ("hard two", "b"), ("hard three", "b")]
    tests = write_lines(tmp_path / "qa.jsonl", [{"question": q, "answer": "yes", "data_source": s} for q, s in sets])
    policy = sesa(2, {"solver": solver}, eval={"questions": tests})
    first, *_, last = read_metrics(tmp_path / "run")
    assert (first["eval/score"], last["eval/off/accuracy"], last["eval/on/exact_match"], last["eval/score"]) == (
        0.5,
        0.5,
        1,
        1,
    )
    assert last["eval/off/accuracy/b"] == 0 and last["eval/self_judged"] == 1
    assert not any("hard" in prompt.partition("</question>")[0] for prompt in prompts_of(policy, "distiller"))
    sesa(2, workdir="plain")
    assert bank_of(tmp_path) == bank_of(tmp_path, "plain")


def test_a_held_out_question_is_never_trained_on(sesa, tmp_path):
    sesa(1)
    question = read_lines(tmp_path / "run/proposals/round_00000.jsonl")[0]["question"]
    tests = write_lines(tmp_path / "qa.jsonl", [{"question": question.upper().lower() + "!", "answer": "x"}])
    policy = sesa(1, workdir="other", eval={"questions": tests})
    assert rewards_of(policy, "challenger")[0] is None and not any(
        question in text for text in context(policy, "solver")
    )


@pytest.mark.parametrize(("role", "calls"), [("challenger", 40), ("solver", 100), ("distiller", 9)])
def test_a_killed_run_resumes_with_its_bank_and_queue(sesa, tmp_path, role, calls):
    common = {"checkpoint": {"every": 1}}
    unbroken = sesa(6, workdir="unbroken", common=common)
    with pytest.raises(Killed):
        sesa(6, {role: dying(SESA[role], calls)}, common=common)
    resumed = sesa(6, common=common)
    assert 0 < len(resumed.batches) <= 3 and resumed.batches == unbroken.batches[-len(resumed.batches) :]
    assert bank_of(tmp_path) == bank_of(tmp_path, "unbroken")


def test_without_an_index_one_is_built_once_from_the_corpus(sesa, tmp_path):
    sesa(1, search={"index": ""})
    built = (tmp_path / "run/search_index/index.json").read_text()
    assert len(sesa(2, search={"index": ""}).batches) == 1
    assert (tmp_path / "run/search_index/index.json").read_text() == built
    with pytest.raises(UserError, match="nothing to search"):
        sesa(1, workdir="other", common={"data": {"corpus": ""}}, search={"index": ""})


def test_no_config_can_show_a_role_what_it_must_not_see(sesa):
    for prompts in ({"solver": "{question} {target}"}, {"challenger": "{cards}"}, {"checker": "{target}"}):
        with pytest.raises(UserError, match="may use the fields"):
            sesa(1, prompts=prompts)


@pytest.mark.parametrize(
    ("verdicts", "accuracy"), [(["Incorrect. It differs."], 0.2), (["correct", "Hm"], 1), (["Hm"], None)]
)
def test_a_judge_without_verdicts_does_not_flatter_the_score(sesa, tmp_path, verdicts, accuracy):
    tests = [{"question": f"riddle {i}", "answer": "right" if i else "guess"} for i in range(5)]
    says = {
        "solver": lambda prompt, seed: "<answer>guess</answer>",
        "judge": lambda prompt, seed: verdicts[number("riddle ", prompt) % len(verdicts)],
    }
    sesa(0, says, eval={"questions": write_lines(tmp_path / "tests.jsonl", tests)})
    (row,) = read_metrics(tmp_path / "run")
    assert row.get("eval/score") == accuracy and row["eval/on/exact_match"] == 0.2


def test_a_silent_judge_stops_the_run_before_every_question_looks_solved(sesa):
    with pytest.raises(UserError, match="nothing to train on"):
        sesa(1, {"judge": lambda prompt, seed: "Hm"})
    assert not sesa.policy.batches
