"""TPU slices by name. Chip metrics are from cloud.google.com/tpu/docs; memory is the compiler's limit."""

from dataclasses import dataclass, field

from jaxplay.errors import UserError

GIB = 2**30
_FLAT = {1: "1x1", 4: "2x2", 8: "2x4", 16: "4x4", 32: "4x8", 64: "8x8", 128: "8x16", 256: "16x16"}
_CUBES = {4: "2x2x1", 8: "2x2x2", 16: "2x2x4", 32: "2x4x4", 64: "4x4x4", 128: "4x4x8", 256: "4x8x8", 512: "8x8x8"}


@dataclass(frozen=True)
class Chip:
    device_kind: str
    flops: float  # In bfloat16.
    bandwidth: float  # Of its memory, in bytes a second. The v4's is from JAX's own table.
    gib: float
    vmem_mib: int  # The fast memory of a core, which kernels work in.
    cores: int  # A slice's name counts them: v4-8 has 4 chips, and v6e-8 has 8.
    topologies: dict[int, str] = field(repr=False)  # By the number of chips.


CHIPS = {
    "v4": Chip("TPU v4", 275e12, 1230e9, 30.75, 16, 2, _CUBES),
    "v5e": Chip("TPU v5 lite", 197e12, 819e9, 15.75, 128, 1, _FLAT),
    "v5p": Chip("TPU v5", 459e12, 2765e9, 95.73, 64, 2, _CUBES),
    "v6e": Chip("TPU v6 lite", 918e12, 1638e9, 31.24, 128, 1, _FLAT),
}


def chip_of(device_kind: str) -> Chip | None:
    return next((chip for chip in CHIPS.values() if chip.device_kind == device_kind), None)


@dataclass(frozen=True)
class Hardware:
    devices: int
    devices_per_host: int
    memory: int | None = None  # Bytes a device; None where it is not limited, as on a CPU.
    kind: str = ""
    platform: str = "cpu"
    emulated: bool = False  # Simulated CPU devices stand in for it.

    @property
    def most_engine_devices(self) -> int:
        """Of a replica with a program of its own. Wider ones share one program over all hosts.

        On a v5e or v6e slice of several hosts, the compiler refuses a collective among one host's chips alone. On other
        slices one program is modelled to be faster, since a group's plays can be spread out and still share drafts.
        """
        return 1 if self.platform == "tpu" and self.devices > self.devices_per_host else self.devices_per_host


@dataclass(frozen=True)
class Slice:
    generation: str
    chips: int

    @classmethod
    def parse(cls, name: str) -> "Slice":
        generation, _, _ = (spelled := name.strip().lower().replace("v5litepod", "v5e")).partition("-")
        if generation not in CHIPS:
            raise UserError(f"{name!r} is not a TPU slice such as v6e-32. The generations are {', '.join(CHIPS)}.")
        sizes = {str(size): size for size in cls.of_generation(generation)}
        if spelled not in sizes:
            raise UserError(f"There is no slice {name}. Choose from {', '.join(sizes)}.")
        return sizes[spelled]

    @classmethod
    def of_generation(cls, generation: str) -> list["Slice"]:
        """Smallest first."""
        return [cls(generation, chips) for chips in CHIPS[generation].topologies]

    def __str__(self) -> str:
        return f"{self.generation}-{self.chips * CHIPS[self.generation].cores}"

    @property
    def topology(self) -> str:
        return f"{self.generation}:{CHIPS[self.generation].topologies[self.chips]}"

    @property
    def hardware(self) -> Hardware:
        chip = CHIPS[self.generation]
        one_host = self.chips <= (8 if chip.topologies is _FLAT else 4)
        return Hardware(self.chips, self.chips if one_host else 4, int(chip.gib * GIB), chip.device_kind, "tpu")
