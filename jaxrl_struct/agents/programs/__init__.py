"""Hierarchical policies that are learned from the call traces of programs."""

from jaxrl_struct.agents.programs.core import ProgramCore, trace_loss
from jaxrl_struct.agents.programs.interpreter import Interpreter
from jaxrl_struct.agents.programs.traces import Calls, record_calls

__all__ = ["Calls", "Interpreter", "ProgramCore", "record_calls", "trace_loss"]
