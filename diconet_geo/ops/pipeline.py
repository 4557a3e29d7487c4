"""A quicker way through Numba for our own kernels. It relies on Numba's private classes.

Numba optimises every function and makes machine code of it, and does both again in each caller.
Here that happens once, in the kernel. The commonest operations also go to LLVM in far fewer
instructions than Numba's general code takes. A kernel means the same with or without this module,
and `jit.py` uses it only with the releases of Numba that it has been tested on.
"""

import inspect
import operator
from collections import defaultdict
from functools import cache, reduce
from typing import Any

import numpy as np
from llvmlite import binding
from llvmlite.ir import MDValue
from numba import types
from numba.core import analysis, cgutils, codegen, compiler, ir, lowering
from numba.core import typed_passes as typed
from numba.core import untyped_passes as untyped
from numba.core.compiler_machinery import register_pass
from numba.cpython.builtins import do_minmax
from numba.np.arrayobj import fix_integer_index

_NUMBER = types.Integer | types.Float | types.Boolean
_COMPARISONS: dict[Any, Any] = {max: operator.gt, min: operator.lt}
_CONSTRUCTORS = (np.empty, np.zeros, np.full)
#: Like operators, these need no function compiled for the caller, so their types can be remembered.
_BUILT_IN, _ALWAYS_ALIKE = (len, range, bool, abs, slice), str | types.NumberClass


def _members(kind: Any) -> list[Any]:
    return list(kind) if isinstance(kind, types.BaseTuple) else [kind]


def _are(kinds: Any, wanted: Any) -> bool:
    return all(isinstance(each, wanted) for each in kinds)


# Types.


def _result_of(typing: Any, function: Any, kinds: Any) -> Any:
    """Return the type of a call that `_Lower` writes out in place, or `None` for any other."""
    kinds = [types.unliteral(each) for each in kinds]
    if function in _COMPARISONS and len(kinds) > 1 and _are(kinds, _NUMBER):
        return typing.unify_types(*kinds)
    if function in _CONSTRUCTORS:
        shape, rest = _members(kinds[0]), kinds[1:]
        item = rest.pop(0) if function is np.full else types.float64
        if rest:
            item = rest[0].dtype if isinstance(rest[0], types.DTypeSpec) else None
        if isinstance(item, _NUMBER) and shape and _are(shape, types.Integer):
            return types.Array(item, len(shape), "C")
    return None


@cache
def _signature(typing: Any, function: Any, kinds: tuple[Any, ...]) -> Any:
    return typing.resolve_function_type(function, kinds, {})


class _Typing:
    """Numba's typing context, with a memory for operators."""

    def __init__(self, typing: Any) -> None:
        self._typing = typing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._typing, name)

    def resolve_function_type(self, callee: Any, kinds: Any, keywords: Any) -> Any:
        function = getattr(callee, "typing_key", callee)
        if isinstance(callee, types.Dispatcher):  # a constant argument needs no step of its own
            kinds = tuple(types.unliteral(x) if isinstance(x, _NUMBER) else x for x in kinds)
        elif not keywords:
            if (result := _result_of(self._typing, function, kinds)) is not None:
                return result(*kinds)
            is_operator = getattr(function, "__module__", None) == operator.add.__module__
            if is_operator or function in _BUILT_IN or isinstance(function, _ALWAYS_ALIKE):
                return _signature(self._typing, callee, tuple(kinds))
        return self._typing.resolve_function_type(callee, kinds, keywords)


@register_pass(mutates_CFG=True, analysis_only=False)
class _Inference(typed.NopythonTypeInference):
    _name = "diconet_type_inference"

    def run_pass(self, state: Any) -> bool:
        typing, state.typingctx = state.typingctx, _Typing(state.typingctx)
        try:
            return super().run_pass(state)
        finally:
            state.typingctx = typing


# LLVM's instructions.


class _LowerVariables(lowering.Lower):
    """Counts no references to what an argument keeps alive, and keeps variables off the stack."""

    context: Any

    def init(self) -> None:
        super().init()
        self._counting, self._borrowing = self.context, self.context.subtarget(enable_nrt=False)
        values, home = defaultdict(list), {}
        for label, block in self.blocks.items():
            for each in block.find_insts(ir.Assign):
                values[each.target.name].append(each.value)
                home[each.target.name] = label
        models = self.context.data_model_manager
        self._owners: set[str] = set()
        self._borrowers = {x for x in values if models[self.typeof(x)].contains_nrt_meminfo()}
        while found := {x for x in self._borrowers if not all(map(self._is_borrowed, values[x]))}:
            self._owners, self._borrowers = self._owners | found, self._borrowers - found

        # A variable needs no slot if its one assignment comes before every use.
        fixed = {name for name in values if len(values[name]) == 1} - self._owners
        before = analysis.compute_cfg_from_blocks(self.blocks).dominators()
        for label, used in analysis.compute_use_defs(self.blocks).usemap.items():
            fixed -= {x for x in used & fixed if home[x] >= label or home[x] not in before[label]}
        self._singly_assigned_vars |= fixed - analysis.must_use_alloca(self.blocks)

    def _is_borrowed(self, value: Any) -> bool:
        """Whether a value holds only arguments, or members or views of them."""
        if isinstance(value, ir.Var):
            return value.name not in self._owners
        if not isinstance(value, ir.Expr):
            return isinstance(value, ir.Arg)
        if value.op == "build_tuple":
            return all(map(self._is_borrowed, value.items))
        if value.op not in ("getattr", "getitem", "static_getitem", "exhaust_iter"):
            return False
        whole = self.typeof(value.value.name)
        is_part = isinstance(whole, types.BaseTuple)
        if isinstance(whole, types.Array) and value.op.endswith("getitem"):
            call = self.fndesc.calltypes[value]  # `None` for a field of records
            is_part = call and _are(_members(call.args[1]), types.Integer | types.SliceType)
        return is_part and self._is_borrowed(value.value)

    def lower_inst(self, statement: Any) -> None:
        if isinstance(statement, ir.Del) and statement.value not in self._owners:
            return
        borrows = isinstance(statement, ir.Assign) and statement.target.name in self._borrowers
        self.context = self._borrowing if borrows else self._counting
        super().lower_inst(statement)

    def incref(self, kind: Any, value: Any) -> None:
        self._count(super().incref, kind, value)

    def decref(self, kind: Any, value: Any) -> None:
        self._count(super().decref, kind, value)

    def _count(self, change: Any, kind: Any, value: Any) -> None:
        """Go straight to the arrays' memory, where Numba would take out every field."""
        model = self.context.data_model_manager[kind]
        if not self.context.enable_nrt or not model.contains_nrt_meminfo():
            return
        if isinstance(kind, types.BaseTuple):
            for member in zip(kind, cgutils.unpack_tuple(self.builder, value, len(kind))):
                self._count(change, *member)
        elif isinstance(kind, types.Array):
            change(model.get_type("meminfo"), model.get(self.builder, value, "meminfo"))
        else:
            change(kind, value)


class _Lower(_LowerVariables):
    """Writes out arithmetic, ranges and the simple uses of arrays; leaves the rest to Numba."""

    def _get(self, variable: Any, *fields: str) -> list[Any]:
        model = self.context.data_model_manager[self.typeof(variable.name)]
        record = self.loadvar(variable.name)
        return [model.get(self.builder, record, field) for field in fields]

    def _record(self, kind: Any, **fields: Any) -> Any:
        model, record = self.context.data_model_manager[kind], self.context.get_constant_null(kind)
        for field, value in fields.items():
            record = model.set(self.builder, record, value, field)
        return record

    def _unpacked(self, variable: Any) -> list[Any]:
        value = self.loadvar(variable.name)
        is_tuple = isinstance(self.typeof(variable.name), types.BaseTuple)
        return cgutils.unpack_tuple(self.builder, value) if is_tuple else [value]

    def _not_negative(self, number: Any) -> Any:
        return self.builder.select(cgutils.is_neg_int(self.builder, number), number.type(0), number)

    def lower_block(self, block: Any) -> None:
        """Keep LLVM from unrolling loops of unknown length: a third more code, and no faster."""
        label = next(label for label, each in self.blocks.items() if each is block)
        super().lower_block(block)
        if any(target <= label for target in block.terminator.get_targets()):
            loop = MDValue(self.module, [], name=str(len(self.module.metadata)))
            loop.operands = loop, self.module.add_metadata(["llvm.loop.unroll.runtime.disable"])
            self.builder.block.terminator.set_metadata("llvm.loop", loop)

    def lower_binop(self, result: Any, expr: Any, operation: Any) -> Any:
        signature, typing = self.fndesc.calltypes[expr], self.context.typing_context
        if operation is operator.pow or not _are(signature.args, _NUMBER):
            return super().lower_binop(result, expr, operation)
        function = typing.resolve_value_type(operation)
        write = self.context.get_function(function, _signature(typing, function, signature.args))
        value = write(self.builder, [*map(self._cast_var, (expr.lhs, expr.rhs), signature.args)])
        return self.context.cast(self.builder, value, signature.return_type, result)

    def lower_expr(self, result: Any, expr: Any) -> Any:
        builder = self.builder
        if expr.op in ("pair_first", "pair_second") and isinstance(result, _NUMBER):
            return self._get(expr.value, expr.op.removeprefix("pair_"))[0]
        if expr.op == "getiter" and self._is_range_of_step_one(expr.value):
            start, stop, step = self._get(expr.value, "start", "stop", "step")
            at = cgutils.alloca_once_value(builder, start)
            count = cgutils.alloca_once_value(builder, builder.sub(stop, start))
            return self._record(result, iter=at, stop=stop, step=step, count=count)
        if expr.op == "iternext" and isinstance(
            self.typeof(expr.value.name), types.RangeIteratorType
        ):
            at, step, count = self._get(expr.value, "iter", "step", "count")
            value, left = builder.load(at), builder.load(count)
            with builder.if_then(goes_on := builder.icmp_signed(">", left, left.type(0))):
                builder.store(builder.sub(left, left.type(1), flags=["nsw"]), count)
                builder.store(builder.add(value, step), at)
            return self._record(result, first=value, second=goes_on)
        return super().lower_expr(result, expr)

    def _is_range_of_step_one(self, variable: Any) -> bool:
        made, *others = self.func_ir._definitions[variable.name]
        if others or getattr(made, "op", None) != "call":
            return False
        function = getattr(self.typeof(made.func.name), "typing_key", None)
        return function is range and len(self.fndesc.calltypes[made].args) <= 2

    def _lower_call_normal(self, callee: Any, expr: Any, signature: Any) -> Any:
        function, typing = getattr(callee, "typing_key", None), self.context.typing_context
        if not expr.kws and not expr.vararg:
            kinds = [self.typeof(each.name) for each in expr.args]
            if function is len and isinstance(kinds[0], types.Array):
                return self.builder.extract_value(*self._get(expr.args[0], "shape"), 0)
            if _result_of(typing, function, kinds) is not None:
                if function in _CONSTRUCTORS:
                    return self._new_array(function, signature.return_type, expr.args)
                values = [self.loadvar(each.name) for each in expr.args]
                return do_minmax(self.context, self.builder, kinds, values, _COMPARISONS[function])
        return super()._lower_call_normal(callee, expr, signature)

    def _new_array(self, function: Any, kind: Any, arguments: Any) -> Any:
        builder, context = self.builder, self.context
        extents = zip(self._unpacked(arguments[0]), _members(self.typeof(arguments[0].name)))
        shape = [context.cast(builder, *each, types.intp) for each in extents]
        item, is_bad = context.get_data_type(kind.dtype), cgutils.false_bit
        strides = [cgutils.intp_t(context.get_abi_sizeof(item))]
        for extent in reversed(shape):
            product = builder.smul_with_overflow(strides[0], extent)
            size, overflows = cgutils.unpack_tuple(builder, product, 2)
            is_bad = reduce(builder.or_, (is_bad, overflows, cgutils.is_neg_int(builder, extent)))
            strides = [size, *strides]
        with builder.if_then(is_bad, likely=False):
            self.return_exception(ValueError, ("an array's size is negative or too large",))
        alignment = context.get_preferred_array_alignment(kind.dtype)
        memory = context.nrt.meminfo_alloc_aligned(builder, size, alignment)
        data = builder.bitcast(context.nrt.meminfo_data(builder, memory), item.as_pointer())
        if function is np.zeros:
            cgutils.memset(builder, data, size, 0)
        elif function is np.full:
            value = self._cast_var(arguments[1], kind.dtype)
            with cgutils.for_range(builder, reduce(builder.mul, shape)) as loop:
                context.pack_value(builder, kind.dtype, value, builder.gep(data, [loop.index]))
        return self._array(kind, shape, strides[1:], meminfo=memory, data=data)

    def _array(self, kind: Any, shape: list[Any], strides: list[Any], **fields: Any) -> Any:
        """Return an array that lies in memory row by row."""
        fields |= {"nitems": reduce(self.builder.mul, shape), "itemsize": strides[-1]}
        shape, strides = (cgutils.pack_array(self.builder, each) for each in (shape, strides))
        return self._record(kind, shape=shape, strides=strides, **fields)

    def _is_plain(self, kind: Any) -> bool:
        is_in_rows = isinstance(kind, types.Array) and kind.layout == "C" and kind.aligned
        return (
            is_in_rows and isinstance(kind.dtype, _NUMBER) and not self.context.enable_boundscheck
        )

    def _address(self, array: Any, index: Any) -> tuple[Any, list[Any]]:
        """Return where `array[index]` starts, and its shape. It has integers, or one slice."""
        builder, kinds = self.builder, _members(self.typeof(index.name))
        data, shape = self._get(array, "data", "shape")
        shape = cgutils.unpack_tuple(builder, shape)
        if _are(kinds, types.Integer):
            given = zip(kinds, self._unpacked(index), shape)
            at = [fix_integer_index(self.context, builder, *each) for each in given]
            left = shape[len(at) :]
        else:
            start, stop = (self._clamped(x, shape[0]) for x in self._get(index, "start", "stop"))
            at, left = [start], [self._not_negative(builder.sub(stop, start)), *shape[1:]]
        at += [cgutils.intp_t(0)] * (len(shape) - len(at))
        return cgutils.get_item_pointer2(self.context, builder, data, shape, None, "C", at), left

    def _clamped(self, end: Any, size: Any) -> Any:
        end = self._not_negative(
            fix_integer_index(self.context, self.builder, types.intp, end, size)
        )
        return self.builder.select(self.builder.icmp_signed("<", end, size), end, size)

    def lower_getitem(self, result: Any, expr: Any, array: Any, index: Any, signature: Any) -> Any:
        by, kind = self.typeof(index.name), signature.return_type
        is_run = isinstance(by, types.SliceType) and not by.has_step
        is_simple = is_run or _are(_members(by), types.Integer)
        if not is_simple or not self._is_plain(self.typeof(array.name)):
            return super().lower_getitem(result, expr, array, index, signature)
        data, shape = self._address(array, index)
        if shape:
            memory, strides = self._get(array, "meminfo", "strides")
            strides = cgutils.unpack_tuple(self.builder, strides)[-len(shape) :]
            value = self._array(kind, shape, strides, meminfo=memory, data=data)
            self.incref(kind, value)
        else:
            value = self.context.unpack_value(self.builder, kind, data)
        return self.context.cast(self.builder, value, kind, result)

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> None:
        kind, by = self.typeof(array.name), _members(self.typeof(index.name))
        if self._is_plain(kind) and len(by) == kind.ndim and _are(by, types.Integer):
            item, (address, _) = self._cast_var(value, kind.dtype), self._address(array, index)
            self.context.pack_value(self.builder, kind.dtype, item, address)
        else:
            super().lower_setitem(array, index, value, signature)


# Machine code.


class _Library(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """Only tidy up, so that references counted in vain are found before loops are optimised."""
        module.data_layout = self._codegen._data_layout
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.add_refprune_pass()
        passes.run(module, self._codegen._pass_builder())


class _KernelLibrary(_Library):
    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:  # what unpacks Python's arguments is long, and runs once
            if function.name.startswith("_ZN7cpython"):
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)


class _StepLibrary(_Library):
    """Code that is only ever linked into a kernel, and optimised there."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> Any:
        """Numba asks for it only to call `set_env`, for which there is no machine code."""
        return self

    def set_env(self, name: str, environment: Any) -> None:
        pass


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed.NativeLowering):
    _name, lowering_class = "diconet_lowering", _Lower

    def run_pass(self, state: Any) -> bool:
        library = _StepLibrary if state.flags.no_cpython_wrapper else _KernelLibrary
        state.library = library(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        return super().run_pass(state)


_REPLACED = {typed.NopythonTypeInference: _Inference, typed.NativeLowering: _Lowering}
#: Passes that fuse array expressions, which kernels avoid, or that only describe the code.
_NEEDLESS = {typed.NopythonRewrites, typed.AnnotateTypes, untyped.InlineInlinables}
#: Passes for inner functions and comprehensions, and for the functions of `_SPECIAL_NAMES`.
_SPECIAL = {
    untyped.WithLifting,
    untyped.InlineClosureLikes,
    untyped.MakeFunctionToJitFunction,
    untyped.FindLiterallyCalls,
    untyped.LiteralUnroll,
    untyped.LiteralPropagationSubPipelinePass,
}
_SPECIAL_NAMES = {"objmode", "literally", "literal_unroll", "isinstance", "hasattr", "array"}


class Pipeline(compiler.CompilerBase):
    """The `pipeline_class` of kernels and steps."""

    def define_pipelines(self) -> list[Any]:
        code = self.state.func_id.code
        is_special = any(map(inspect.iscode, code.co_consts)) or _SPECIAL_NAMES & {*code.co_names}
        skipped = _NEEDLESS if is_special else _NEEDLESS | _SPECIAL
        manager = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        kept = [each for each in manager.passes if each[0] not in skipped]
        manager.passes = [(_REPLACED.get(each, each), text) for each, text in kept]
        manager.finalize()
        return [manager]
