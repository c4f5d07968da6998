"""Put a stored run on its pull requests. A repeat updates its comment, except in EasyBuild's format."""

import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from lab.cache.store import Cache
from lab.errors import LabError, UsageError
from lab.forges.address import Address, Repository, parse_pull
from lab.forges.client import Refused
from lab.forges.connect import connect, look_up, signed_in
from lab.forges.forge import Comment, Forge, Pull, Upload
from lab.forges.tokens import advice
from lab.publish.attachments import Attachments, attachments, bundle_name
from lab.reports import commands, comment, easybuild
from lab.reports.markup import block, code, link, prose
from lab.reports.masking import Masker
from lab.results.folder import Run
from lab.system.digests import digest

# It ends the comment, where no log's text can be.
_MARKER = re.compile(r"<!-- lab report (\w+)(?: (\w+):(\w+))? -->\s*\Z")
_OTHER_COMMITS = "This run was not made from this pull request's commits."


@dataclass(frozen=True, kw_only=True)
class PublishOptions:
    """The options for publishing a run."""

    format: str = "comment"
    upload: bool | None = None
    """None uploads unless that would open a private repository's logs to whoever has the link."""
    include: tuple[str, ...] = ()
    """Globs for the untracked and ignored files that may be uploaded."""
    label: str | None = None
    """Stands for the host, where its name changes from run to run."""
    answering: str = ""
    """Names a request to the bot. Each gets a comment of its own, since an edit notifies nobody."""
    preface: str = ""

    def uploads(self, forge: Forge, private: bool) -> bool:
        return (forge.guards_uploads or not private) if self.upload is None else self.upload


def marked(body: str) -> str | None:
    """Return the key in a comment's marker, or None if the lab did not write the comment."""
    found = _MARKER.search(body)
    return found[1] if found else None


def marker(key: str, upload: str = "") -> str:
    return f"<!-- lab report {key}{upload and ' '}{upload} -->"


def earlier_comment(forge: Forge, number: int, key: str) -> Comment | None:
    own = [one for one in forge.comments(number) if marked(one.body) == key and forge.wrote(one)]
    return own[-1] if own else None


def check_rights(addresses: Sequence[Address], options: PublishOptions) -> None:
    """Raise LabError if the token lacks a right that publishing needs. This posts nothing."""
    forges = [signed_in(address.repository) for address in addresses]
    pulls = [look_up(address) for address in addresses]
    for forge, pull in zip(forges, pulls, strict=True):
        if why := forge.cannot_comment(pull):
            raise LabError(
                f"the token can't comment on {pull.address.url}: {why}", hint=advice(forge.repository)
            )
        check_upload(forge, options, private=any(one.private for one in pulls))


def check_upload(forge: Forge, options: PublishOptions, *, private: bool) -> None:
    if options.uploads(forge, private) and (why := forge.cannot_upload()):
        raise _no_upload(forge, why)


def _no_upload(forge: Forge, why: str) -> LabError:
    return LabError(
        f"the token can't make a {forge.upload_name} for the full report: {why}",
        hint="Use another token, or add --comment-only.",
    )


def _download_command(url: str, bundle: str, token_variable: str | None) -> str:
    """Return a shell command that fetches the bundle, which a gist or snippet holds in base64."""
    # Through a pipe, since other users of a machine can read curl's arguments.
    curl = f'echo "Authorization: Bearer ${token_variable}" | curl -H @-' if token_variable else "curl"
    return f"{curl} -fsSL {shlex.quote(url)} | base64 -d > {shlex.quote(bundle)}"


class Publication:
    """Posts one run's report, masked, to one or more pull requests."""

    def __init__(
        self,
        run: Run,
        to: Sequence[Address],
        options: PublishOptions,
        cache: Cache,
        say: Callable[[str], None],
    ) -> None:
        """With no addresses in `to`, it goes to the pull requests that were tested."""
        self._run, self._options, self._cache, self._say = run, options, cache, say
        self._tested = [parse_pull(pull.url) for pull in run.results.pulls]
        self._named, self._to = bool(to), list(dict.fromkeys(to or self._tested))
        if not self._to:
            raise UsageError(
                f"this run of {run.results.scenario.name} tested no pull request",
                hint="Say where the report goes with --pr URL.",
            )
        tokens = [connect(address.repository).token for address in (*self._to, *self._tested)]
        self._mask = Masker(run, filter(None, tokens))
        self._results = self._mask.results(run.results)
        self._pulls: dict[Address, Pull] = {}
        self._uploads: dict[Repository, Upload] = {}
        self._local, stored = self._mask(commands.nearby(run.reference)), run.results
        made = (stored.scenario, stored.started, stored.seconds, stored.result, stored.host)
        self._identity = digest(*made, *options.include)
        host = options.label or run.results.host.name
        self._key = options.answering or digest(run.results.scenario.name, host, options.format)

    @cached_property
    def attachments(self) -> Attachments:
        made = attachments(self._run, self._options.include, self._mask, self._cache, self._local)
        if made.notice:
            self._say(made.notice)
        return made

    @property
    def _private(self) -> bool:
        return any(pull.private for pull in self._pulls.values())

    def _destinations(self) -> Iterator[Address]:
        for address in self._to:
            pull = self._pulls.get(address)
            if pull and self._private and not pull.private and not self._named:
                self._say(
                    f"Leaving out {address.url}: it is public, and the run tested private code. "
                    "Name it with --pr."
                )
            else:
                yield address

    def send(self) -> Iterator[tuple[Comment, bool]]:
        """Post the comments. Yield each one, and whether it replaced an earlier one."""
        for address in self._to:
            signed_in(address.repository)
        self._pulls = {address: look_up(address) for address in dict.fromkeys([*self._to, *self._tested])}
        for address in self._destinations():
            forge = connect(address.repository)
            earlier = earlier_comment(forge, address.number, self._key)
            upload = self._upload(forge, earlier) if self._uploads_to(forge) else None
            body = self._body(address, upload)
            if self._options.format == "easybuild":
                # `eb --merge-pr` goes by the last report, which an edited one may not be.
                yield forge.write_comment(address.number, body), False
            elif earlier and earlier.body.strip() == body.strip():
                yield earlier, True
            else:
                yield forge.write_comment(address.number, body, earlier), earlier is not None

    def preview(self) -> Iterator[tuple[Address, str, bool]]:
        """Yield each address, its comment, and whether files would be attached. This needs no token."""
        for address in dict.fromkeys([*self._to, *self._tested]):
            try:
                self._pulls[address] = look_up(address)
            except (LabError, UsageError) as error:
                self._say(f"Can't tell whether {address.url} has moved or is private: {error.message}")
        for address in self._destinations():
            forge = connect(address.repository)
            url = f"{address.repository.root}/{forge.upload_name}-to-be-made"
            upload = None
            if self._uploads_to(forge):
                upload = Upload("0", url, {name: f"{url}/{name}" for name in self.attachments.files})
            yield address, self._body(address, upload), upload is not None

    def _uploads_to(self, forge: Forge) -> bool:
        uploads = self._options.uploads(forge, self._private)
        if not uploads and self._options.upload is None:
            self._say(
                "Making no gist: the code is private, and anyone with a gist's link can read it. "
                "--upload makes one."
            )
        return uploads

    def _upload(self, forge: Forge, earlier: Comment | None) -> Upload:
        if forge.repository not in self._uploads:
            before = _MARKER.search(earlier.body) if earlier else None
            upload = forge.find_upload(before[2]) if before and before[3] == self._identity else None
            if upload is None:
                if self.attachments.no_bundle:
                    self._say(f"Leaving out the bundle: {self.attachments.no_bundle}.")
                title = f"Test report for {self._results.scenario.name}"
                try:
                    upload = forge.upload(title, self.attachments.files, private=self._private)
                except Refused as refusal:
                    if refusal.status not in (403, 404):
                        raise
                    raise _no_upload(forge, forge.cannot_upload() or refusal.message) from None
            self._uploads[forge.repository] = upload
        return self._uploads[forge.repository]

    def _warnings(self, address: Address) -> list[str]:
        """Return the reasons why the report may not describe the pull request as it is now."""
        found = [] if address in self._tested else [f"**{_OTHER_COMMITS}**"]
        for where, then in zip(self._tested, self._run.results.pulls, strict=True):
            if (now := self._pulls.get(where)) and now.head != then.head:
                name = "This pull request" if where == address else link(where.short, where.url)
                found.append(
                    f"**{name} has moved since the run:** {code(then.head[:12])} was tested, "
                    f"and the head is now {code(now.head[:12])}."
                )
        return found

    def _body(self, address: Address, upload: Upload | None) -> str:
        results, warnings = self._results, self._warnings(address)
        for doubt in warnings:
            self._say(doubt.replace("**", ""))
        end = marker(self._key, f"{upload.id}:{self._identity}" if upload else "")
        if self._options.format == "easybuild":
            user = connect(address.repository).user() if connect(address.repository).token else None
            doubt = "The pull request has moved since this run." if warnings else ""
            if address not in self._tested:
                doubt = _OTHER_COMMITS
            text = easybuild.compose(
                results, user or results.host.user, upload.url if upload else None, doubt=doubt
            )
            return f"{text.rstrip()} {end}"

        reference, footer = self._local, []
        if upload:
            bundle = bundle_name(results)
            if raw := upload.raw.get(f"{bundle}.base64"):
                reference = bundle
                footer.append(
                    f"{link('Full report', upload.url)}. To get the bundle and replay it on any machine:"
                )
                download = _download_command(raw, bundle, upload.token_variable)
                footer.append(block(f"{download}\nlab repro {bundle}", "sh"))
                if upload.token_variable:
                    footer.append(
                        f"That takes your own token in {code(upload.token_variable)}, "
                        "and git's access to the repository over HTTPS."
                    )
            else:
                why = prose(self.attachments.no_bundle or "it was not uploaded")
                footer.append(f"{link('Full report', upload.url)}. There is no bundle: {why}.")
        preface = [*(f"⚠️ {doubt}" for doubt in warnings), *filter(None, [self._options.preface])]
        return comment.compose(results, reference, preface=preface, footer="\n\n".join([*footer, end]))
