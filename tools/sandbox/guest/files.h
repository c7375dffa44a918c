/* The /files routes. As in envd, they act as root, and the account only picks the home and the
 * owner of what is written. Dormice acts as the account. */
#pragma once

#include "http.h"

/* Takes NULL for the default. */
int files_choose_account(struct request *request, const char *name);

int files_download(struct request *request);
int files_upload(struct request *request);
int files_compose(struct request *request);

/* Fills in the object that describes a written file. */
void files_describe(const char *path, json_object *entry);
