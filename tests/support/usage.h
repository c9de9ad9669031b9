// What this process holds of the machine.
#pragma once

long resident_bytes(void);
int open_descriptors(void);
int memory_mappings(void);
/// Processor time that this process has used.
double cpu_seconds(void);
