from . import protocol as protocol
from .client import Client as Client
from .config import Config as Config
from .config import load_config as load_config
from .launch import launched as launched
