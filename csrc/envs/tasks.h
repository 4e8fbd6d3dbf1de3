/* The control tasks. Each function gives the table of a model, which must outlive that table.
 * The Python class of the same name documents the parameters, and checks them. */
#ifndef HL_ENVS_TASKS_H
#define HL_ENVS_TASKS_H

#include "env.h"

/* State: position and velocity, once for each axis. Each variant reads the fields it needs. */
typedef struct {
    double force, gravity, min_position, max_position, max_speed, goal_position, goal_velocity;
    double start_low, start_high, velocity_scale;
    double sensor_noise, velocity_noise, bands, irrelevant_range;
} hl_car;

hl_env hl_car_standard(const hl_car *model);
hl_env hl_car_noisy(const hl_car *model);
hl_env hl_car_convoluted(const hl_car *model);
hl_env hl_car_irrelevant(const hl_car *model);
hl_env hl_car_4d(const hl_car *model);
hl_env hl_car_twin(const hl_car *model);

/* State: the cart's position and velocity, and the pole's angle and angular velocity. */
typedef struct {
    double gravity, cart_mass, pole_mass, half_length, force, dt, max_position, max_angle;
    double step_reward, fall_reward, start_low, start_high;
} hl_cart_pole;

hl_env hl_cart_pole_twin(const hl_cart_pole *model);

/* State: the angles of the two joints, and their angular velocities. */
typedef struct {
    double gravity, length1, mass1, mass2, centre1, centre2, inertia, max_speed1, max_speed2, dt;
    double start_low, start_high;
} hl_acrobot;

hl_env hl_acrobot_twin(const hl_acrobot *model);

/* State: the angle from upright, and the angular velocity. */
typedef struct {
    double gravity, mass, length, max_speed, max_torque, dt, start_angle, start_speed;
} hl_pendulum;

hl_env hl_pendulum_twin(const hl_pendulum *model);

/* State: x and y. A puddle lies around the segment from (x0, y0) to (x1, y1). */
typedef struct {
    double step_size, noise, radius, penalty, goal, puddles[2][4];
} hl_puddles;

hl_env hl_puddle_world(const hl_puddles *model);

#endif
