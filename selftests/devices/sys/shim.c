// SPDX-License-Identifier: GPL-2.0
/* Only bindgen reads this: the module calls no inline function. */

#include <linux/dma-direct.h>
#include <linux/kprobes.h>
#include <linux/module.h>
#include <linux/swiotlb.h>
#include <rdma/ib_verbs.h>
#include <rdma/iw_cm.h>
