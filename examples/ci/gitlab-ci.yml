# Add to .gitlab-ci.yml, and set LAB_URL to the address of your copy of the lab.
# The runner must allow user namespaces: a shell runner, or a Docker one that is privileged, as GitLab.com's are.
# To comment, or to read a private project, define GITLAB_TOKEN with the `api` scope. A job's own token can't.
lab:
  image: debian:13
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    SCENARIO: lab.yaml
    LAB_URL: https://gitlab.example.org/OWNER/archlab.git
    # The project's folder is a volume. The rest of a container is an overlay, in which jobs can't work.
    LAB_CACHE: $CI_PROJECT_DIR/.lab-cache
  cache:
    key: lab
    paths: [lab-cache.tar]
    when: always
  before_script:
    - apt-get update -q
    - apt-get install -qy --no-install-recommends bubblewrap ca-certificates git mmdebstrap python3-venv
    - python3 -m venv /tmp/venv
    - /tmp/venv/bin/pip install -q "git+$LAB_URL"
    - export PATH="/tmp/venv/bin:$PATH"
  script:
    # GitLab's own archive rounds the times of files, and the lab would make everything again.
    - rm -rf "$LAB_CACHE" && mkdir "$LAB_CACHE"
    - if [ -f lab-cache.tar ]; then tar -xf lab-cache.tar -C "$LAB_CACHE" || rm -rf "$LAB_CACHE"; fi
    - rm -f lab-cache.tar
    - commit=${CI_MERGE_REQUEST_SOURCE_BRANCH_SHA:-$CI_COMMIT_SHA}
    - status=0
    - lab run "$SCENARIO" --out lab-run --fail-on regression
      --pr "$CI_MERGE_REQUEST_PROJECT_URL/-/merge_requests/$CI_MERGE_REQUEST_IID@$commit" || status=$?
    - lab cache --max-size 4G
    - tar -cf lab-cache.tar -C "$LAB_CACHE" --posix .
    - if [ ! -f lab-run/results.json ]; then exit "$status"; fi
    - lab report lab-run --format html > report.html
    - lab report lab-run --format junit > junit.xml
    - if [ -n "${GITLAB_TOKEN:-}" ]; then lab publish lab-run --label "$CI_JOB_NAME"; fi
    - exit "$status"
  artifacts:
    when: always
    expose_as: lab report
    paths: [report.html]
    reports:
      junit: junit.xml
