"""Knowing a served model by its name and by its reply to the trial request, so that none gets another's score."""

from functools import partial
from typing import Self

from mjxbigym.env import Env
from mjxbigym.errors import UserError
from mjxbigym.policies.remote.policy import RemotePolicy
from mjxbigym.policies.remote.servers import Deployment
from mjxbigym.policies.remote.settings import RemoteSettings
from mjxbigym.policies.remote.trial import Trial
from mjxbigym.results.records import Checkpoint, Entry, is_mock, is_same_reply


class ServedModel:
    """The model behind one checkpoint's servers. Leaving the `with` block lets go of them."""

    def __init__(self, env: Env, config: RemoteSettings, deployment: Deployment, trial: Trial, vouched: bool):
        self._connect = partial(RemotePolicy, env, config, deployment)
        self._deployment = deployment
        self._checkpoint = str(deployment.checkpoint)
        self._command = config.command
        self._vouched = vouched
        self._is_used = False
        self._policy = self._connect(trial.mapping)
        self.metadata = self._policy.metadata
        self.reply = self._policy.first_reply
        try:
            self.mapping = self._policy.mapping = trial.confirm(self._policy)
        except BaseException:
            self._policy.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._policy.close()

    def policy(self, checkpoint: Checkpoint) -> RemotePolicy:
        """A later pass connects afresh. The server may have been restarted meanwhile, so it is asked again."""
        if self._is_used:
            self._deployment.restart()
            self._policy = self._connect(self.mapping)
            reply = self._policy.first_reply
            same_name = self._policy.metadata.get("ckpt_path") == self.metadata.get("ckpt_path")
            if not (same_name and (is_same_reply(reply, self.reply) or self._samples(reply))):
                raise UserError("The server has come back with another model. Serve the first again, and repeat this.")
        self._is_used = True
        return self._policy

    def check_against(self, earlier: Entry) -> None:
        """Refuse to add to episodes that another model may have played."""
        if self._vouched or is_mock(self.metadata):
            return
        then, now = earlier.servers.get(self._checkpoint, {}).get("ckpt_path"), self.metadata.get("ckpt_path")
        if then != now:
            doubt = f"They were played by {then!r}, and the server now has {now!r}."
        elif is_same_reply(earlier.replies.get(self._checkpoint, []), self.reply):
            return
        elif not self._samples(self.reply):
            doubt = "The server now answers the same observation otherwise, so it has another model."
        elif now or (self._command and self._command == earlier.provenance.get("command")):
            return  # a model that samples is known by its name alone
        else:
            doubt = "The server samples its actions and gives no ckpt_path, so it cannot be told from another."
        raise UserError(
            f"{earlier.run} already has episodes of checkpoint {self._checkpoint} on {earlier.task}. {doubt} "
            "Give another model another policy.checkpoint= or policy.label=. If it is the same one, add on_change=keep."
        )

    def _samples(self, latest_reply: list[float]) -> bool:
        return not is_same_reply(self._policy.trial_reply(), latest_reply)
