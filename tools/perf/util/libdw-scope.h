/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_LIBDW_SCOPE_H
#define __PERF_LIBDW_SCOPE_H

#include <elfutils/libdwfl.h>

int module_walk_functions_at(Dwfl_Module *mod, Dwarf_Die *cudie, Dwarf_Addr addr,
			     int (*callback)(Dwarf_Die *, void *), void *data);
Dwarf_Die *module_find_unit(Dwfl_Module *mod, Dwarf_Addr addr, Dwarf_Die *mem);
void dwfl_free_scopes(Dwfl *dwfl);

#endif /* __PERF_LIBDW_SCOPE_H */
