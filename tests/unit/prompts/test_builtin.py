from vadscan.prompts import builtin


def test_paper_prompt_sets_are_complete():
    general, walkway = builtin.load_prompt_set("paper"), builtin.load_prompt_set("Paper_Walkway")
    assert [(len(prompt_set.normal), prompt_set.is_abnormal.sum()) for prompt_set in (general, walkway)] == [
        (50, 50),
        (40 + 49, 50 + 16),
    ]
