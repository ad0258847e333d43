import os

from ecluse.api.jobs import Level
from ecluse.sandbox.machine import Machine


async def test_cache_layers_go_when_their_workspace_is_no_longer_used(tmp_path):
    machine = Machine(Level.FULL, "", str(tmp_path))
    layers = {name: tmp_path / machine.layers_for(name) for name in ("/old", "/open", "/recent")}
    for folder in layers.values():
        (folder / "upper").mkdir(parents=True, mode=0)
        (folder.parent / "hidden.json").touch()
        os.utime(folder, (0, 0))
    machine.layers_for("/recent")
    await machine.prune_layers(["/open"], seconds=60)
    assert [name for name in layers if layers[name].exists()] == ["/open", "/recent"]
    assert os.listdir(layers["/old"].parent) == ["hidden.json"]
