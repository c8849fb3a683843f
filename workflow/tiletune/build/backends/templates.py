"""Our own kernels and users' ops: HIP from a Jinja template, for each point of a grid that the rules allow."""

from collections.abc import Sequence
from pathlib import Path

from tiletune.build.backends.base import Backend, Package
from tiletune.build.codegen import recipe_of, shipped_headers, source_digest, templates
from tiletune.compilers.modules import build_with_resources, compile_text
from tiletune.compilers.resources import Resources
from tiletune.core.problem import Instance, Variant
from tiletune.formats.spaces import Space
from tiletune.ops.base import Op
from tiletune.ops.family import Family
from tiletune.space.enumeration import GridEnumeration, Listing


class TemplateBackend(Backend):
    batch_size = 96  # a whole shard, since parsing the GPU headers costs each call as much as two to five kernels

    def list_instances(self, space: Space, family: Family, variant: Variant) -> Listing:
        return GridEnumeration(self.ops[variant.op], space, family.name, variant, self.toolchain.target).listing()

    def fingerprint(self, op: Op, family: Family) -> str:
        names = (family.template, "variant.j2", *family.imported_templates)
        parts = [(op.templates / name).read_text(encoding="utf-8") for name in names]
        traits = [unit.trait for unit in self.toolchain.target.matrix_units.values()]
        return source_digest("\n".join([*parts, op.name, family.name, op.fingerprint, *traits]), self.toolchain)

    def source(self, instance: Instance) -> str:
        op, family = self.ops[instance.op], self.ops.family_of(instance)
        parameters = family.with_defaults(instance.parameters)  # a stored kernel lacks the axes that were added since
        template = templates(op.templates).get_template(family.template)
        return template.render(
            parameters, parameters=parameters, op=op, instance=instance, target=self.toolchain.target
        )

    def build_module(self, instances: Sequence[Instance], module: Path, timeout: float | None) -> dict[str, Resources]:
        source = "\n".join(map(self.source, instances))
        return build_with_resources(self.toolchain.for_screening(), source, module, timeout)

    def build_object(self, instance: Instance, object_file: Path, timeout: float | None) -> Resources:
        return compile_text(self.toolchain, self.source(instance), object_file, timeout).get(instance.name, Resources())

    def package(self, instance: Instance) -> Package:
        source = self.source(instance)
        return Package(recipe_of(self.toolchain), source, shipped_headers(source, self.toolchain))
