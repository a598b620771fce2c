/* Which of the program's descriptors are the device's. Safe to ask from anywhere, and cheap. */
#ifndef SIM_DESCRIPTORS_H
#define SIM_DESCRIPTORS_H

enum sim_descriptor {
	SIM_FD_OTHER,
	SIM_FD_DEVICE,
	SIM_FD_CHANNEL,
	SIM_FD_CM,
};

enum sim_descriptor sim_descriptor_kind(int fd);
int sim_descriptor_mark(int fd, enum sim_descriptor kind);

#endif
