"""Run unmodified scripts from public Android projects on each device, with their host code ported."""
