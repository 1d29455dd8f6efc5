from gitops_agent.api import Action as Action
from gitops_agent.api import AgentError as AgentError
from gitops_agent.api import Change as Change
from gitops_agent.api import Health as Health
from gitops_agent.api import ObjectSet as ObjectSet
from gitops_agent.api import ObjectSetError as ObjectSetError
from gitops_agent.api import Reason as Reason
from gitops_agent.api import Ref as Ref
from gitops_agent.api import Result as Result
from gitops_agent.plugins import Context as Context
from gitops_agent.plugins import Plugin as Plugin

__version__: str
