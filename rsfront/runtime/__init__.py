"""The runtime behind generated modules: allocations, script state, launches and devices.

Each layer imports only earlier ones: elements, sampler and conversion; device; memory; allocation; script;
launch; cpu and gpu; dispatch; cu.
"""
