// What the harness's own files share.
#pragma once

#include "harness.h"

void keep_arguments(int count, char** arguments);
/// Whether two comma-separated lists, either of which may be null, have a word in common.
bool lists_meet(const char* left, const char* right);
void enter_case(const char* name);
/// Collective: checks comma-separated rules such as "a", "a>5", "a<5", "a=0" and "a+b>0".
void check_expectations(const char* rules);
void close_counters(void);
