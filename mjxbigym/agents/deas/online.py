"""DEAS in the online loop, which fine-tunes a run that was trained offline. The paper has no such agent."""

from dataclasses import dataclass

from mjxbigym.agents.agent import OnlineAgentConfig
from mjxbigym.agents.deas.agent import DEASConfig


@dataclass
class OnlineDEASConfig(DEASConfig, OnlineAgentConfig):
    pass
