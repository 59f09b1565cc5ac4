batch: {vehicles: 32, images_per_vehicle: 1}
