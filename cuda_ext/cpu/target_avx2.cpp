#define ELASTICMVS_TARGET avx2
#include "lanes_avx2.h"
#include "rows.h"
