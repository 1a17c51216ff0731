# SPDX-License-Identifier: GPL-2.0
"""Registers and call chains on the patched 7.3 when the PMI is in entry or exit code."""
import pytest

import entry
from precise.lab import boot

PTI = pytest.mark.parametrize("pti", ("on", "off"))


@PTI
@pytest.mark.parametrize("loop", ("syscall", "int80", "faults"))
@pytest.mark.parametrize("pmu", ("skylake", "icelake"))
def test_entry_at_skid_zero(patched, tmp_path, pmu, loop, pti):
    entry.at_skid_zero(patched, tmp_path, loop, pmu, append=f"pti={pti}")


@pytest.mark.parametrize("pmu, bits", [
    ("arch", 64), ("ibs", 64), ("icelake", 32), ("ibs", 32),
    *(pytest.param(pmu, 64, marks=pytest.mark.full)
      for pmu in ("core2", "haswell", "sierraforest", "hybrid"))])
def test_system_call_at_skid_zero(patched, tmp_path, pmu, bits):
    """A 32-bit task uses SYSENTER on Intel and SYSCALL on AMD."""
    entry.at_skid_zero(patched, tmp_path, "syscall", pmu, bits)


@PTI
@pytest.mark.parametrize("loop", ("syscall", "int80"))
def test_pmi_on_every_instruction_of_a_system_call(patched, tmp_path, loop, pti):
    entry.every_instruction(patched, tmp_path, loop, pti)


@PTI
def test_pmi_on_every_instruction_of_a_32_bit_system_call(patched, tmp_path, pti):
    path = entry.walk(boot.Guest(patched, "icelake", append=f"pti={pti}"), tmp_path, "syscall",
                      bits=32)
    assert not entry.absent(path)


@PTI
@pytest.mark.parametrize("cause", ("fault", pytest.param("timer", marks=pytest.mark.full)))
def test_pmi_on_every_instruction_of_an_interruption(patched, tmp_path, cause, pti):
    entry.every_instruction_of_an_interruption(patched, tmp_path, cause, pti)


@PTI
def test_faulting_iret(patched, tmp_path, pti):
    entry.faulting_iret(patched, tmp_path, pti)


@pytest.mark.parametrize("slot, pti", [("bx", "on"), ("bx", "off"), *(
    pytest.param(*case, marks=pytest.mark.full)
    for case in (("r12", "on"), ("r12", "off"), ("ss", "on")))])
def test_ist_handler_over_entry_and_exit_code(patched, tmp_path, pti, slot):
    """Without isolation, IRET itself reads the slot of SS, so that each return would trap."""
    entry.ist_in_entry_and_exit(patched, tmp_path, pti, slot=slot)


@pytest.mark.parametrize("pti", ("off", pytest.param("on", marks=pytest.mark.full)))
def test_samples_do_not_confirm_a_guess_at_the_kernel_stack(patched, tmp_path, pti):
    entry.guessed_stack_address(patched, tmp_path, pti)


def test_rejected_32_bit_syscall(patched, tmp_path):
    entry.rejected_32_bit_syscall(patched, tmp_path)


def test_frame_pointer_chain_of_a_sample_on_syscall(stock, patched, tmp_path):
    total, wrong = entry.frame_pointer_chains(stock, tmp_path)
    print(f"stock: {wrong} of {total} are wrong")
    assert wrong > 0.9 * total
    entry.frame_pointer_chains_are_right(patched, tmp_path)


def test_deferred_chain_of_a_sample_on_syscall_needs_no_fix(stock, patched, tmp_path):
    for image in (stock, patched):
        assert entry.frame_pointer_chains(image, tmp_path, mode="fp,defer")[1] == 0
