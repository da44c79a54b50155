// SPDX-License-Identifier: BSD-3-Clause
// The shortest MPI job in which the ranks reach each other.
#include <mpi.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
