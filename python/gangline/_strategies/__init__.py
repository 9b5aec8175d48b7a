"""Keras 3's `fit` under TensorFlow's MultiWorkerMirroredStrategy and ParameterServerStrategy.

A task's Python may lack Gangline's package, so the build also copies this folder beside the hook,
under another name, with the modules outside it that it needs; see CMakeLists.txt. So imports
here are relative, and nothing here uses Gangline's native library.
"""
