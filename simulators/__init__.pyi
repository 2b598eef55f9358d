from .bench import Bench as Bench
from .cohort import write_cohort as write_cohort
from .devices import simulated_core as simulated_core
from .settings import CFG as CFG
from .settings import SimulatorSettings as SimulatorSettings
