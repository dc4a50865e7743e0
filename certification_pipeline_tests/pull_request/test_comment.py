import pytest

from certification_pipeline.pull_request.comment import Comment
from certification_pipeline_tests.fakes.github import BOT, NUMBER, PERSON, GitHub


@pytest.mark.parametrize("user", [BOT, PERSON | {"id": 3}])
def test_only_its_own_comment_is_rewritten_on_whatever_page(user):
    with GitHub() as github:
        github.user = user
        Comment(github.env, NUMBER, ".").write("First")
        forged = github.comments.pop()["body"]
        for _ in range(130):
            github.add(forged, PERSON)
        github.add(forged, None)  # a deleted account
        for key, text in ((".", "Second"), ("other", "Another project"), (".", "Third")):
            Comment(github.env, NUMBER, key).write(text)
    bodies = [comment["body"].partition("\n")[2] for comment in github.comments]
    assert bodies == [*["First"] * 131, "Third", "Another project"]
