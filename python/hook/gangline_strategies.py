"""Has Keras 3's `fit` work under a tf.distribute strategy that a script makes for itself.

Keras is left as it is until the script makes one of the two strategies. The patches are in
gangline_shipped, beside this file, since the task's Python may lack Gangline's package.

It keeps to the syntax of Python 2.7, as sitecustomize.py does, and is run only by Python 3.
"""

import functools
import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))
_PATCHES = {
    "MultiWorkerMirroredStrategy": "mirrored",
    "ParameterServerStrategy": "parameter_server",
}


def _patch_keras(module):
    # type: (str) -> None
    from importlib import import_module

    version = getattr(sys.modules.get("keras"), "__version__", "")  # TensorFlow has imported it
    if not version.startswith("3."):
        return
    sys.path.append(_HERE)
    try:
        if not import_module("gangline_shipped._strategies.install").patch_keras(module):
            raise ImportError("it needs Keras 3.10 or later on TensorFlow, not Keras " + version)
    except Exception as error:  # the script may have a loop of its own, which needs none of it
        problem = "gangline: warning: Keras's `fit` will not work under this strategy: "
        sys.stderr.write(problem + str(error) + "\n")
    finally:
        sys.path.remove(_HERE)


def _watch(kind, module):
    # type: (type, str) -> None
    original = vars(kind)["__init__"]

    @functools.wraps(original)
    def __init__(*args, **kwargs):
        # type: (object, object) -> None
        original(*args, **kwargs)
        _patch_keras(module)

    setattr(kind, "__init__", __init__)  # noqa: B010


def watch(tensorflow):
    # type: (object) -> None
    """Call it once TensorFlow has been imported. Keras 3 came with TensorFlow 2.16."""
    for name, module in _PATCHES.items():
        kind = getattr(getattr(tensorflow, "distribute", None), name, None)
        if kind is not None and sys.version_info[:2] >= (3, 9):
            _watch(kind, module)
