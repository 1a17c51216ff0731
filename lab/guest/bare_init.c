// SPDX-License-Identifier: GPL-2.0
/* The init of a guest that has only its initramfs and a console: run /program, and reset. */
#include <stdio.h>
#include <termios.h>
#include <unistd.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/stat.h>
#include <sys/wait.h>

int main(void)
{
	int status = -1;

	mkdir("/sys", 0755);
	mount("sysfs", "/sys", "sysfs", 0, NULL);
	if (!fork())
		return execl("/program", "program", NULL);
	wait(&status);
	dprintf(1, "\nprogram ended with %d\n", status);
	tcdrain(1);
	return reboot(RB_AUTOBOOT);
}
