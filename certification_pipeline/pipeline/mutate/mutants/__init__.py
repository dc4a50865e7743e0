"""Small mistakes in a model's compiled SQL. It plants them in a project, and runs nothing."""

from certification_pipeline.pipeline.mutate.mutants.changed import changed_lines
from certification_pipeline.pipeline.mutate.mutants.lines import with_marks
from certification_pipeline.pipeline.mutate.mutants.mutant import Mutant, in_turn, mutants_of
from certification_pipeline.pipeline.mutate.mutants.skeleton import skeleton

__all__ = ["Mutant", "changed_lines", "in_turn", "mutants_of", "skeleton", "with_marks"]
