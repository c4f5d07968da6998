"""Where GitLab differs from GitHub."""

import re
import subprocess

from tests.forges.stand_in import TOKEN
from tests.forges.widget import BREAK, FIX, verdicts
from tests.publish.test_bot import ASK, poll


def test_a_merge_request_whose_ref_has_been_deleted(lab, gitlab):
    gitlab.push(1, FIX)
    gitlab.expire(1)
    assert "merge-requests" not in gitlab.git("ls-remote", gitlab.url + ".git")
    done = lab.run("widget.yaml", "--pr", gitlab.pull_url())
    assert verdicts(done) == {"twice": "fixed", "half": "unchanged"}, done


def test_a_renamed_project_by_its_old_address(lab, gitlab):
    gitlab.push(1, FIX)
    gitlab.rename("acme/libs/gadget")
    done = lab.run("widget.yaml", "--pr", gitlab.pull_url(), "--publish")
    assert (done.status, len(gitlab.said()), len(gitlab.uploads)) == (0, 1, 1), done


def test_a_forks_status_goes_to_the_project_that_has_its_pipeline(lab, gitlab):
    def ask():
        gitlab.status_places.clear()
        gitlab.say(1, "maintainer", ASK)
        done = poll(lab, gitlab, "--comment-only")
        assert done.status == 0, done
        return done

    old, head = gitlab.push(1, BREAK), gitlab.push(1, FIX, force=True)
    gitlab.pipelines = [{"id": 1, "project_id": gitlab.id, "sha": old}]
    ask()
    assert gitlab.status_places == 2 * [(gitlab.fork_id, "topic-1")]

    gitlab.may_push_to_fork = False
    assert "the Developer role in the fork" in ask().stderr
    assert (gitlab.status_places, len(gitlab.said())) == ([], 2)

    gitlab.pipelines.insert(0, {"id": 2, "project_id": gitlab.id, "sha": head})
    ask()
    assert gitlab.status_places == 2 * [(gitlab.id, 2)]


def test_a_member_replays_from_a_private_snippet(lab, make_lab, gitlab):
    gitlab.private = True
    gitlab.push(1, BREAK)
    lab.run("widget.yaml", "--pr", gitlab.pull_url(), "--publish")
    [comment] = gitlab.said()
    assert TOKEN not in comment

    member = make_lab()
    member.env |= {"no_proxy": "127.0.0.1", "GITLAB_TOKEN": TOKEN, "HOME": str(member.folder)}
    member.write(".gitconfig", "[credential]\nhelper = store\n")
    member.write(".git-credentials", gitlab.root.replace("//", f"//member:{TOKEN}@") + "\n")
    download, replay = re.search(r"^(.*curl .*)\nlab (repro .*)", comment, re.M).groups()
    subprocess.run(download, shell=True, cwd=member.folder, env=member.env, check=True)
    again = member(*replay.split())
    assert (again.status, "half gave 4, not 6" in again.stdout) == (1, True), again
